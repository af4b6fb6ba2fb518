# convspec import cosine.onnx -o out.yaml
input: [4]
layers:
  - linear: {name: fc, features: 2}
