# convspec compile spec.yaml --random-weights -o out.onnx
input: [10000000]
layers:
  - linear: 10000000
