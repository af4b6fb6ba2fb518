# convspec run spec.yaml odd.npy
input: [1, L=8]
layers:
  - pixel_unshuffle: 4
