"""Runs a graph op by op. Arrays are [batch, channels, *spatial], whatever their order in memory."""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, assert_never

import numpy as np
from numpy.typing import DTypeLike

from convspec.arithmetic.size import Size
from convspec.backends.numpy import pointwise, shaping, windowed
from convspec.diagnostics import error
from convspec.graph import FixedFilter, Graph, Node, Parameter, ops
from convspec.graph.rules import Rules
from convspec.support.arrays import Array, Weights, array_of, per_channel


class Interpreter:
    """`dtype` is float32 or float64."""

    def __init__(self, graph: Graph, weights: Weights, dtype: DTypeLike = np.float32) -> None:
        self.graph = graph
        self.weights = weights
        self.dtype = np.dtype(dtype)
        self._tensors: dict[Parameter | FixedFilter, Array] = {}

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        wanted = set(self.graph.outputs.values())
        values = {node: value for node, value in self.trace(inputs) if node in wanted}
        return {
            name: np.array(values[node], order="C") for name, node in self.graph.outputs.items()
        }

    def trace(self, inputs: Mapping[str, Array]) -> Iterator[tuple[Node, Array]]:
        """Every live node with its value. A value is let go after its last reader."""
        values: dict[Node, Array] = {}
        for node in self.graph.live:
            if isinstance(node.op, ops.Input):
                dtype = np.int64 if node.dtype == "int64" else self.dtype
                values[node] = inputs[node.op.name].astype(dtype, copy=False)
            else:
                operands = [values[source] for source in node.inputs]
                _check_sizes_together(node, operands)
                values[node] = self.compute(node.op, *operands)
            yield node, values[node]
            for source in set(node.inputs):
                if self.graph.readers[source][-1] is node:
                    del values[source]

    def tensor(self, tensor: Parameter | FixedFilter) -> Array:
        if tensor not in self._tensors:
            array = array_of(tensor, self.weights)
            self._tensors[tensor] = windowed.channels_innermost(array, self.dtype)
        return self._tensors[tensor]

    @np.errstate(all="ignore")
    def compute(self, op: ops.Op, x: Array, *others: Array) -> Any:
        def each_channel(values: Parameter | tuple[float, ...] | None, default: float = 0) -> Any:
            if values is None:
                return default
            if isinstance(values, Parameter):
                return per_channel(self.tensor(values), x.ndim)
            return per_channel(np.array(values, self.dtype), x.ndim)

        like = others[0].shape[2:] if others else None
        match op:
            case ops.Input() | ops.Dropout():
                return x
            case ops.Normalize():
                return (x - each_channel(op.mean)) / each_channel(op.std)
            case ops.Conv():
                y = windowed.conv(x, self.tensor(op.weight), op)
                return np.add(y, each_channel(op.bias), out=y) if op.bias else y
            case ops.ConvTranspose():
                y = windowed.conv_transpose(x, self.tensor(op.weight), op, like)
                return np.add(y, each_channel(op.bias), out=y) if op.bias else y
            case ops.Linear():
                return x @ self.tensor(op.weight).T + each_channel(op.bias)
            case ops.Embedding():
                return np.moveaxis(self.tensor(op.weight)[x], -1, 1)
            case ops.Pool():
                return windowed.pool(x, op)
            case ops.AdaptivePool():
                return windowed.adaptive_pool(x, op)
            case ops.Activation():
                return pointwise.activation(x, op)
            case ops.PRelu():
                return np.where(x >= 0, x, x * each_channel(op.weight))
            case ops.ChannelScale():
                return x * each_channel(op.weight)
            case ops.Affine():
                return pointwise.affine(x, each_channel(op.scale), each_channel(op.shift))
            case ops.BatchNorm():
                scale = each_channel(op.weight, 1) / np.sqrt(each_channel(op.variance) + op.eps)
                shift = each_channel(op.bias) - each_channel(op.mean) * scale
                return pointwise.affine(x, scale, shift)
            case ops.GroupNorm():
                grouped = x.reshape(len(x), op.groups, -1)
                y = pointwise.standardized(grouped, 2, op.eps).reshape(x.shape)
                return pointwise.affine(y, each_channel(op.weight, 1), each_channel(op.bias))
            case ops.LayerNorm():
                y = pointwise.standardized(x, 1, op.eps)
                return pointwise.affine(y, each_channel(op.weight, 1), each_channel(op.bias))
            case ops.LocalResponseNorm():
                return pointwise.local_response_norm(x, op)
            case ops.Flatten():
                return x.reshape(len(x), -1)
            case ops.Reshape():
                return x.reshape(len(x), *op.shape, *(like or ()))
            case ops.Pad():
                return shaping.pad(x, op.amounts, op.mode, op.value)
            case ops.Crop():
                return shaping.crop(x, op.size or like or ())
            case ops.Resize():
                return shaping.resize(x, op, op.size or like)
            case ops.PixelShuffle():
                return shaping.pixel_shuffle(x, op.factor)
            case ops.PixelUnshuffle():
                return shaping.pixel_unshuffle(x, op.factor)
            case ops.ChannelShuffle():
                return shaping.channel_shuffle(x, op.groups)
            case ops.Slice():
                return x[:, *[slice(None)] * op.axis, op.start : op.stop]
            case ops.Elementwise():
                return reduce(getattr(np, op.definition.numpy), others, x)
            case ops.Concat():
                return np.concatenate([x, *others], axis=op.axis + 1)
            case ops.MatMul():
                return x @ others[0]
            case ops.Reduce():
                return pointwise.reduction(x, op)
            case ops.Permute():
                return x.transpose(0, *(axis + 1 for axis in op.order))
            case ops.Constant():
                return np.broadcast_to(self.tensor(op.weight), (len(x), *op.weight.shape))
            case ops.Coordinates():
                centres = np.indices(x.shape[2:], self.dtype)[::-1] + 0.5
                return np.broadcast_to(centres, (len(x), *centres.shape))
            case _:
                assert_never(op)


def _check_sizes_together(node: Node, operands: list[Array]) -> None:
    """Valid sizes are judged one axis at a time, but some ops multiply several together."""
    if any(len(size.formulas) > 1 for each in node.conditions for size in (each.left, each.right)):
        rules = Rules()
        node.op.dims([tuple(map(Size, each.shape[1:])) for each in operands], rules)
        if rules.failure:
            message = f"`{node.scope.path}` does not work at this size: {rules.failure.message}"
            raise error("bad-input-size", message)
