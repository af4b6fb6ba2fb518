"""Rounds weights to float16, where that moves a result by no more than it moves a weight.

Rounding errs in proportion to the values that a filter reads. Where those are a small signal on a
large offset, as pressures and raw sensor counts are, and a layer cancels the offset, the error is
left and can swamp the signal. So that layer, and those that carry the offset to it, stay float32.
"""

from collections import ChainMap

import numpy as np

from convspec.graph import Graph, Node, Parameter, ops
from convspec.graph.ops import Filtering, Scaling
from convspec.support.arrays import Array, Weights, filters_of
from convspec.weights.folding import scale_and_shift

#: For the largest value of a tensor. Below this, its other values would lose their precision.
_RANGE = (2**-10, 65504)
#: The same for the weights of one input channel, whose values may be as large as these are small.
_SMALLEST_FOR_A_CHANNEL = 2**-16
#: A bias this many times the signal cancels an offset.
_LARGE_BIAS = 16
#: So do filters whose sum is this share of their length. One random filter in 80 is like that.
_SMALL_SUM, _MANY_FILTERS = 1 / 64, 1 / 8


def in_float16(graph: Graph, weights: Weights) -> Weights:
    """The same weights, with most kernels and tables in float16. A filter that is written in the
    spec stays as it is written."""
    rounded: dict[str, Array] = {}
    unscaled: set[Node] = set()
    exact: set[Node] = set()
    for node in graph.live:
        reads_unscaled = any(each in unscaled for each in node.operands)
        if isinstance(node.op, Filtering):
            weight, bias = filters_of(node.op, weights)
            filters = _by_output(node.op, weight)
            if _bias_cancels(filters, bias) or (reads_unscaled and _sums_cancel(filters)):
                exact.add(node)
            elif (learned := _learned_filter(node)) and _fits(weight, reads_unscaled):
                rounded[learned.name] = weight.astype(np.float16)
        elif isinstance(node.op, ops.Embedding) and _fits(table := weights[node.op.weight.name]):
            rounded[node.op.weight.name] = table.astype(np.float16)
        elif _shift_cancels(node.op, weights):
            exact.add(node)
        is_input = isinstance(node.op, ops.Input) and node.dtype == "float32"
        if is_input or (reads_unscaled and node not in exact and not _is_centred(node)):
            unscaled.add(node)
    for node in reversed(graph.live):
        if node in exact:
            exact.update(each for each in node.operands if not _is_centred(each))
            for parameter in node.op.parameters:
                rounded.pop(parameter.name, None)
    return ChainMap(rounded, weights)  # type: ignore[arg-type]


def _learned_filter(node: Node) -> Parameter | None:
    """A filter from the spec is a parameter too, once a scaling has been folded into it."""
    is_learned = isinstance(node.scope.nodes[0].weight, Parameter)
    return node.weight if is_learned and isinstance(node.weight, Parameter) else None


def _is_centred(node: Node) -> bool:
    if isinstance(op := node.written.op, ops.Normalize):
        return any(op.mean)
    return isinstance(op, ops.BatchNorm | ops.GroupNorm | ops.LayerNorm)


def _by_output(op: Filtering, weight: Array) -> Array:
    """A row for each output channel."""
    if isinstance(op, ops.ConvTranspose):
        grouped = weight.reshape(op.groups, -1, *weight.shape[1:])
        return grouped.swapaxes(1, 2).reshape(op.groups * weight.shape[1], -1)
    return weight.reshape(len(weight), -1)


def _lengths(filters: Array) -> Array:
    lengths: Array = np.sqrt(np.einsum("oi,oi->o", filters, filters))
    return lengths


def _bias_cancels(filters: Array, bias: Array | None) -> bool:
    """The signal is about 1 after a norm, and about the filter's length on an input of noise."""
    if bias is None:
        return False
    return bool(np.median(np.abs(bias)) > _LARGE_BIAS * min(np.median(_lengths(filters)), 1))


def _sums_cancel(filters: Array) -> bool:
    cancelling = np.abs(filters.sum(1)) < _SMALL_SUM * _lengths(filters)
    return bool(cancelling.mean() >= _MANY_FILTERS)


def _shift_cancels(op: ops.Op, weights: Weights) -> bool:
    if not isinstance(op, Scaling):
        return False
    scale, shift = np.abs(np.broadcast_arrays(*scale_and_shift(op, weights)))
    return bool(np.median(shift) > _LARGE_BIAS * min(np.median(scale), 1))


def _fits(weight: Array, for_each_channel: bool = False) -> bool:
    sizes = np.abs(weight)
    if for_each_channel:
        channels = sizes.max(0).reshape(weight.shape[1], -1).max(1)
        if ((channels > 0) & (channels < _SMALLEST_FOR_A_CHANNEL)).any():
            return False
    return bool(_RANGE[0] <= sizes.max() <= _RANGE[1])
