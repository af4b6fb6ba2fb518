# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - relu: {name: act}
  - tanh: {name: act}
