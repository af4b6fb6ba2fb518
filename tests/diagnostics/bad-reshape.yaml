# convspec check --strict spec.yaml
input: [100]
layers:
  - reshape: [-1, 4, 4]
