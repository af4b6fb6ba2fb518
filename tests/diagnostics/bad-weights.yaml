# convspec check spec.yaml --weights nan.npz
input: [4]
layers:
  - linear: {name: fc, features: 2}
