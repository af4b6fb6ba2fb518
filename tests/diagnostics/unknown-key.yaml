# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - conv: {filters: 8, kernal: 3}
