# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - conv: {name: side, channels: 8, kernel: 3}
  - relu: {from: input}
