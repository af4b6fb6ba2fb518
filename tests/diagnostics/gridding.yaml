# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - conv: {repeat: 3, channels: 8, kernel: 3, dilation: 2, activation: relu}
