# convspec compile spec.yaml -o out.onnx
input: [4]
layers:
  - linear: {name: fc, features: 2}
