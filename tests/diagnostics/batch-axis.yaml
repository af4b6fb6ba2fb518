# convspec check --strict spec.yaml
input: [1, 3, 224, 224]
layers:
  - relu
