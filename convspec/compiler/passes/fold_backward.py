"""Folds batch norms and other scalings into the convolution or linear layer before them."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from convspec.compiler.passes.filters import filters_key, with_filters, would_unshare
from convspec.compiler.passes.scalings import combined, shifts
from convspec.graph import Graph, Node, ops
from convspec.graph.ops import Filtering, Scaling
from convspec.graph.rebuilding import sole_reader, substitute
from convspec.support.arrays import Array, Weights, array_of
from convspec.weights.derived import DerivedWeights
from convspec.weights.folding import scaled_filters


def fold_backward(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    runs: dict[Node, tuple[Node, list[Scaling]]] = {}
    keys: dict[Node, Hashable] = {}
    for layer in graph.live:
        if isinstance(layer.op, Filtering):
            last, run = layer, []
            while (reader := sole_reader(graph, last)) and isinstance(reader.op, Scaling):
                last = reader
                run.append(reader.op)
            if run:
                runs[layer], keys[layer] = (last, run), (filters_key(layer.op), *run)
    declined, derived = would_unshare(graph, keys), DerivedWeights(weights)
    folded = {
        last: _folded(layer, run, derived, keys[layer])
        for layer, (last, run) in runs.items()
        if layer not in declined
    }
    return substitute(graph, folded), derived if folded else weights


def _folded(layer: Node, run: list[Scaling], weights: DerivedWeights, key: Hashable) -> Node:
    op = layer.op
    assert isinstance(op, Filtering)
    scale, shift = combined(run, weights, layer.shape[0])

    def weight() -> Array:
        transposed_groups = op.groups if isinstance(op, ops.ConvTranspose) else None
        filters = array_of(op.weight, weights)
        return scaled_filters(filters, scale.astype(np.float32), transposed_groups)

    def bias() -> Array:
        return (shift + scale * (weights[op.bias.name] if op.bias else 0)).astype(np.float32)

    has_bias = op.bias or shifts(run)
    new = with_filters(op, layer.scope.path, weights, key, weight, bias if has_bias else None)
    return replace(layer, op=new)
