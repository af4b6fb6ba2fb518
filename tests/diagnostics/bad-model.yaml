# convspec run absent.onnx odd.npy
input: [4]
layers:
  - linear: {name: fc, features: 2}
