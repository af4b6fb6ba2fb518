# convspec verify spec.yaml --random-weights --provider cuda
input: [4]
layers:
  - linear: {name: fc, features: 2}
