# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - conv: {channels: 2.5, kernel: [3, 0], padding: smae}
