# convspec compile spec.yaml --random-weights -o spec.yaml
input: [4]
layers:
  - linear: {name: fc, features: 2}
