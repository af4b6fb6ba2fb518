# convspec check --strict spec.yaml
input: [3, 32, 32]
layers:
  - upsample: {scale: 2, size: 64}
