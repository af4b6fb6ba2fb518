# convspec check --strict spec.yaml
blocks:
  outer: {layers: [inner]}
  inner: {layers: [relu, outer]}
input: [3, 32, 32]
layers:
  - outer
