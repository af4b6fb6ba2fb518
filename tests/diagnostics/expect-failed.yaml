# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - max_pool: {kernel: 2, expect: [3, 15, 15]}
