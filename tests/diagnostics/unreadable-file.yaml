# convspec check absent.yaml
input: [4]
layers:
  - linear: {name: fc, features: 2}
