"""Activations and normalisations."""

from functools import reduce
from typing import Any

import numpy as np

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.terms import Tensor, vector
from convspec.graph import ops


def activation(emit: Emitter, x: str, op: ops.Activation) -> str:
    nodes = op.definition.onnx
    return emit(nodes, x) if isinstance(nodes, str) else str(nodes(emit, x, *op.call_arguments))


def elementwise(emit: Emitter, names: list[str], op: ops.Elementwise) -> str:
    if op.operation == "mul":
        # OpenCV takes any product with a HardSigmoid for a hard swish, whatever the other factor.
        # Other runtimes drop the Identity when they load the model.
        names = [emit("Identity", x) if emit.op_types.get(x) == "HardSigmoid" else x for x in names]
    return reduce(lambda left, right: emit(op.definition.onnx, left, right), names)


def group_norm(emit: Emitter, x: Tensor, op: ops.GroupNorm) -> str:
    grouped = emit.reshape(x.name, 0, op.groups, -1)
    gain, bias = np.ones(op.groups), np.zeros(op.groups)
    y = emit("InstanceNormalization", grouped, gain, bias, epsilon=op.eps)
    return _shaped_like(emit, y, x)


def layer_norm(emit: Emitter, x: Tensor, eps: float, gain: Any, bias: Any) -> str:
    y = emit.transpose(x.name, 0, *range(2, x.rank + 2), 1) if x.rank else x.name
    y = layer_norm_of_last_axis(emit, y, eps, gain, bias)
    return emit.transpose(y, 0, x.rank + 1, *range(1, x.rank + 1)) if x.rank else y


def layer_norm_of_last_axis(emit: Emitter, x: str, eps: float, gain: Any, bias: Any) -> str:
    if emit.opset >= 17:
        return emit("LayerNormalization", x, gain, bias, axis=-1, epsilon=eps)
    centred = emit("Sub", x, emit.reduce("ReduceMean", x, [-1]))
    variance = emit.reduce("ReduceMean", emit("Pow", centred, 2.0), [-1])
    standardized = emit("Div", centred, emit("Sqrt", emit("Add", variance, eps)))
    return emit("Add", emit("Mul", standardized, gain), bias)


def local_response_norm(emit: Emitter, x: Tensor, op: ops.LocalResponseNorm) -> str:
    """onnxruntime's LRN takes only images, odd sizes and positive constants."""
    if x.rank == 2 and op.size % 2 and np.float32(min(op.alpha, op.beta)) > 0:
        return emit("LRN", x.name, size=op.size, alpha=op.alpha, beta=op.beta, bias=op.k)
    squares = emit.reshape(emit("Mul", x.name, x.name), 0, 1, x.dims[0].value, -1)
    pads = [op.size // 2, 0, (op.size - 1) // 2, 0]
    mean = emit("AveragePool", squares, kernel_shape=[op.size, 1], pads=pads, count_include_pad=1)
    divisor = emit("Pow", emit("Add", emit("Mul", mean, op.alpha), op.k), op.beta)
    return emit("Div", x.name, _shaped_like(emit, divisor, x))


def _shaped_like(emit: Emitter, y: str, x: Tensor) -> str:
    return emit("Reshape", y, vector(emit, [0, x.dims[0].value, *x.spatial(emit)]))
