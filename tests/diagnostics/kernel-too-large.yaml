# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - max_pool: 8
  - conv: {channels: 8, kernel: 5}
