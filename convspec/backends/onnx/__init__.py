"""Lowering a graph to standard ONNX."""
