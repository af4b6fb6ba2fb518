# convspec check --strict spec.yaml
vars: {a: 4}
input: [3, 32, 32]
layers:
  - conv: {channels: max($a, 8), kernel: 3}
