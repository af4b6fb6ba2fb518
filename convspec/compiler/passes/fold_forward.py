"""Folds batch norms and other scalings into the convolutions or linear layers after them.

Zero padding is added after the shift, so a convolution that has any can take a scale but no shift.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convspec.compiler.passes.filters import (
    filters_key,
    groups_of,
    pads_its_input,
    with_filters,
    would_unshare,
)
from convspec.compiler.passes.scalings import combined, scalings_into, shifts
from convspec.graph import Graph, Node, ops
from convspec.graph.ops import Scaling
from convspec.graph.rebuilding import new_node, sole_reader, substitute
from convspec.support.arrays import Array, Weights, array_of
from convspec.weights.derived import DerivedWeights

#: Rounding grows with the shift, once that is subtracted from a sum and not from each value.
_LARGEST_SHIFT = 16
#: Scales that differ by more would leave some of a filter's weights too small for float16.
_WIDEST_SPREAD = 2**12


class _Fold(NamedTuple):
    """source → run of scalings, ending with `last` → `between` → the layer."""

    source: Node
    run: tuple[Scaling, ...]
    last: Node
    between: list[Node]
    key: Hashable


def fold_forward(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    folds = {layer: fold for layer in graph.live if (fold := _fold_for(graph, layer, weights))}
    for layer in would_unshare(graph, {layer: fold.key for layer, fold in folds.items()}):
        folds.pop(layer, None)
    # Unless every reader takes it in, the scaling has to be computed all the same.
    takers, derived = Counter(fold.last for fold in folds.values()), DerivedWeights(weights)
    folded = {
        layer: _folded(layer, fold, derived)
        for layer, fold in folds.items()
        if takers[fold.last] == len(graph.readers[fold.last])
        and fold.last not in graph.outputs.values()
    }
    return substitute(graph, folded), derived if folded else weights


def _fold_for(graph: Graph, layer: Node, weights: Weights) -> _Fold | None:
    if not isinstance(op := layer.op, ops.Conv | ops.Linear):
        return None
    last, between = layer.inputs[0], []
    while _commutes_with_scaling(last.op) and sole_reader(graph, last):
        between.append(last)
        last = last.inputs[0]
    source, run = scalings_into(graph, last)
    pads_with_zeros = isinstance(op, ops.Conv) and op.padding_mode == "zeros"
    if not run or (shifts(run) and pads_with_zeros and pads_its_input(layer)):
        return None
    scale, shift = np.abs(combined(run, weights, last.shape[0]))
    if shift.max() > _LARGEST_SHIFT or scale.max() > _WIDEST_SPREAD * scale.min():
        return None
    return _Fold(source, run, last, between[::-1], (filters_key(op), last.shape[0], *run))


def _commutes_with_scaling(op: ops.Op) -> bool:
    return isinstance(op, ops.Flatten) or (isinstance(op, ops.AdaptivePool) and op.reduce == "avg")


def _folded(layer: Node, fold: _Fold, weights: DerivedWeights) -> Node:
    op = layer.op
    assert isinstance(op, ops.Conv | ops.Linear)
    groups, channels = groups_of(op), fold.last.shape[0]
    # A flatten spreads each channel over several inputs.
    scale, shift = (
        np.repeat(each, layer.inputs[0].shape[0] // channels).reshape(groups, -1)
        for each in combined(fold.run, weights, channels)
    )

    def grouped() -> Array:
        """[groups, outputs, inputs, taps]"""
        outputs, inputs = op.weight.shape[:2]
        return array_of(op.weight, weights).reshape(groups, outputs // groups, inputs, -1)

    def weight() -> Array:
        return (grouped() * scale[:, None, :, None].astype(np.float32)).reshape(op.weight.shape)

    def bias() -> Array:
        shifted: Array = np.einsum("goit,gi->go", grouped(), shift).ravel()
        return (shifted + (weights[op.bias.name] if op.bias else 0)).astype(np.float32)

    x = fold.source
    for node in fold.between:
        x = new_node(node.op, [x], node.scope)
    has_bias = op.bias or shifts(fold.run)
    new = with_filters(op, layer.scope.path, weights, fold.key, weight, bias if has_bias else None)
    return replace(layer, op=new, inputs=(x,))
