# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - conv_transpose: {channels: 8, kernel: 3, stride: 2}
