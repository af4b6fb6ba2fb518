# convspec check spec.yaml --weights other.npz
input: [4]
layers:
  - linear: {name: fc, features: 2}
