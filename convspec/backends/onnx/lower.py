"""Each op as standard ONNX nodes."""

from typing import Any, assert_never

import numpy as np

from convspec.backends.onnx import pointwise, shaping, sources, windowed
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.terms import Tensor, vector
from convspec.graph import Graph, Node, Parameter, ops
from convspec.graph.ops import Filtering
from convspec.support.arrays import Weights, filters_of, per_channel

#: The names of a weight and a bias in the model.
StoredFilters = tuple[str, str | None]


def lower(graph: Graph, weights: Weights, emit: Emitter) -> dict[Node, str]:
    """Returns the name of each node's result."""
    names: dict[Node, str] = {}
    for node in graph.live:
        names[node] = lower_node(node, [names[each] for each in node.inputs], weights, emit)
    return names


def lower_node(node: Node, names: list[str], weights: Weights, emit: Emitter) -> str:
    """From the names of the node's inputs to that of its result."""
    op = node.op
    if isinstance(op, ops.Input):
        return op.name
    emit.layer = node.scope.path
    x, *others = map(Tensor, names, [source.dims for source in node.inputs])
    like = others[0] if others else None

    def stored(parameter: Parameter | None, default: float = 0, ndim: int = 2) -> Any:
        if parameter is None:
            return np.full(node.shape[0], default, np.float32)
        array = per_channel(weights[parameter.name], ndim)
        return emit.once((parameter, ndim), lambda: emit.constant(array, parameter.name))

    def table(parameter: Parameter) -> Any:
        return emit.once(parameter, lambda: emit.weight(weights[parameter.name], parameter.name))

    ndim = len(node.shape) + 1
    match op:
        case ops.Conv():
            return windowed.conv(emit, x, op, *stored_filters(node, weights, emit))
        case ops.ConvTranspose():
            return windowed.conv_transpose(emit, x, op, like, *stored_filters(node, weights, emit))
        case ops.Linear():
            return emit("Gemm", x.name, *stored_filters(node, weights, emit), transB=1)
        case ops.Embedding():
            rows = emit("Gather", table(op.weight), x.name)
            return emit.transpose(rows, 0, ndim - 1, *range(1, ndim - 1))
        case ops.Pool():
            return windowed.pool(emit, x, op)
        case ops.AdaptivePool():
            return windowed.adaptive_pool(emit, x, op)
        case ops.Dropout():
            return x.name
        case ops.Activation():
            return pointwise.activation(emit, x.name, op)
        case ops.Normalize():
            centred = emit("Sub", x.name, per_channel(op.mean, ndim))
            return emit("Mul", centred, per_channel(np.reciprocal(op.std), ndim))
        case ops.Affine():
            y = emit("Mul", x.name, per_channel(op.scale, ndim))
            return emit("Add", y, per_channel(op.shift, ndim)) if any(op.shift) else y
        case ops.ChannelScale():
            return emit("Mul", x.name, stored(op.weight, ndim=ndim))
        case ops.PRelu():
            return emit("PRelu", x.name, stored(op.weight, ndim=ndim))
        case ops.BatchNorm():
            tensors = stored(op.weight, 1), stored(op.bias), stored(op.mean), stored(op.variance)
            return emit("BatchNormalization", x.name, *tensors, epsilon=op.eps)
        case ops.GroupNorm() if op.groups == node.shape[0] and x.rank:
            gain, bias = stored(op.weight, 1), stored(op.bias)
            return emit("InstanceNormalization", x.name, gain, bias, epsilon=op.eps)
        case ops.GroupNorm():
            y = pointwise.group_norm(emit, x, op)
            if op.weight is None:
                return y
            return emit("Add", emit("Mul", y, stored(op.weight, 1, ndim)), stored(op.bias, 0, ndim))
        case ops.LayerNorm():
            return pointwise.layer_norm(emit, x, op.eps, stored(op.weight, 1), stored(op.bias))
        case ops.LocalResponseNorm():
            return pointwise.local_response_norm(emit, x, op)
        case ops.Flatten():
            return emit("Flatten", x.name)
        case ops.Reshape() if like:
            return emit("Reshape", x.name, vector(emit, [0, *op.shape, *like.spatial(emit)]))
        case ops.Reshape():
            shape = (-1 if size.dynamic else size.value for size in node.dims)
            return emit.reshape(x.name, 0, *shape)
        case ops.Pad():
            return shaping.pad(emit, x, op.amounts, op.mode, op.value)
        case ops.Crop():
            return shaping.crop(emit, x, op, like)
        case ops.Resize():
            return shaping.resize(emit, x, op, like, node.shape[1:])
        case ops.PixelShuffle():
            return shaping.pixel_shuffle(emit, x, op.factor)
        case ops.PixelUnshuffle():
            return shaping.pixel_unshuffle(emit, x, op.factor)
        case ops.ChannelShuffle():
            return shaping.channel_shuffle(emit, x, op.groups)
        case ops.Slice():
            stop = shaping.END if op.stop is None else op.stop
            return emit("Slice", x.name, [op.start], [stop], [op.axis + 1])
        case ops.Elementwise():
            return pointwise.elementwise(emit, names, op)
        case ops.Concat():
            return emit("Concat", *names, axis=op.axis + 1)
        case ops.MatMul():
            return emit("MatMul", *names)
        case ops.Reduce():
            return emit.reduce(f"Reduce{op.operation.title()}", x.name, [a + 1 for a in op.axes])
        case ops.Permute():
            return emit.transpose(x.name, 0, *(axis + 1 for axis in op.order))
        case ops.Constant():
            return sources.for_each_sample(emit, table(op.weight), len(node.shape), x.name)
        case ops.Coordinates():
            return sources.coordinates(emit, x)
        case _:
            assert_never(op)


def stored_filters(node: Node, weights: Weights, emit: Emitter) -> StoredFilters:
    """Filters that several nodes share are stored once."""
    op, path = node.op, node.scope.path
    assert isinstance(op, Filtering)

    def store() -> StoredFilters:
        weight, bias = filters_of(op, weights)
        name = emit.weight(weight, f"{path}.weight")
        return name, None if bias is None else emit.constant(bias, f"{path}.bias")

    stored: StoredFilters = emit.once((op.weight, op.bias), store)
    return stored
