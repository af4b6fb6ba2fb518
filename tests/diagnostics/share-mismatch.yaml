# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - conv: {name: first, channels: 8, kernel: 3, activation: relu}
  - conv: {share: first, channels: 8, kernel: 3}
