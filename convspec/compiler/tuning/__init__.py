"""ONNX lowerings that need fewer multiplications, and the tuner that chooses among them.

There are two families of forms, each with its own way to hold a tensor: `phases` and `rows`.
`routes` offers other steps in place of those written.
"""
