# convspec check --strict spec.yaml
vars: {width: 8}
input: [3, 32, 32]
layers:
  - conv: {channels: $width ^ 2, kernel: 3}
