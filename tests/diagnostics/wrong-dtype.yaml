# convspec check --strict spec.yaml
input: {shape: [20], dtype: int64}
layers:
  - conv: {channels: 8, kernel: 3}
