# convspec check --strict spec.yaml
input: [3, 25, 26]
layers:
  - max_pool: 3
