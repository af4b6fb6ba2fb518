# convspec check --strict spec.yaml
input: [3, 33, 33]
layers:
  - conv: {channels: 8, kernel: 1, stride: 2}
