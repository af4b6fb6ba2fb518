# convspec check spec.yaml --weights hf://owner/repo
input: [4]
layers:
  - linear: {name: fc, features: 2}
