# convspec run spec.yaml channels_last.npy
input: [3, 32, 32]
layers:
  - relu
