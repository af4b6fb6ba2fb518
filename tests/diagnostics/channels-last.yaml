# convspec check --strict spec.yaml
input: [224, 224, 3]
layers:
  - relu
