# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - flatten
  - linear: 1000
budget: {params: 1M, memory: 512KiB}
