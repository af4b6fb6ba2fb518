# convspec check --strict spec.yaml
input: [4]
layers:
  - linear: 8
  - dropout
  - linear: 2
