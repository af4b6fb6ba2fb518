# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - conv: {channels: 8, kernel: 3, channels: 16}
