# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - flaten
  - Dense: 10
