# convspec check --strict spec.yaml
input: [3, 25, 25]
blocks:
  down_and_up:
    layers:
      - max_pool: 2
      - conv_transpose: {channels: 3, kernel: 2, stride: 2}
      - concat: [input, previous]
layers:
  - down_and_up
