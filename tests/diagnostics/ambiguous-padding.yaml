# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - conv: {channels: 8, kernel: 3, stride: 2, padding: same}
  - conv: {channels: 8, kernel: 4, padding: half}
