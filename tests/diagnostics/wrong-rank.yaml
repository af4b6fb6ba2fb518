# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - linear: 10
