"""Forms that stay in onnxruntime's blocked layout, where its convolutions run near the peak.

A Reshape, a Gather or a MatMul would leave that layout, so these forms are made of Conv, Add and
Relu alone, on tensors that are split into phases.
"""
