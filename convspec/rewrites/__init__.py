"""ONNX lowerings that need fewer multiplications, and the tuner that chooses among them.

There are two families, each with its own way to hold a tensor: `phases` and `rows`.
"""
