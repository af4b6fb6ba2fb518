# convspec verify spec.yaml --onnx cosine.onnx
input: [4]
layers:
  - linear: 3
weights: linear.npz
