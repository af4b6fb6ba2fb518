"""From a checked graph and its weights to an ONNX model."""
