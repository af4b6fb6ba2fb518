# convspec check --strict spec.yaml
vars: {width: 8}
input: [3, 32, 32]
layers:
  - conv: {name: stem, channels: 2 * $widht, kernel: 3}
  - add: [previous, stme]
