# convspec compile spec.yaml --random-weights -o out.onnx
input: [4]
layers:
  - linear: {name: fc, features: 2}
labels: three.txt
