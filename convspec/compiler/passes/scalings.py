"""Runs of ops that each scale and shift every channel."""

from collections.abc import Iterable

import numpy as np

from convspec.graph import Graph, Node
from convspec.graph.ops import Scaling
from convspec.graph.rebuilding import sole_reader
from convspec.support.arrays import Array, Weights
from convspec.weights.folding import scale_and_shift


def scalings_into(graph: Graph, node: Node) -> tuple[Node, tuple[Scaling, ...]]:
    """The node that a run of scalings starts from, and the run, which ends with `node`. Nothing
    else reads what lies in between."""
    run: list[Scaling] = []
    while isinstance(node.op, Scaling) and (not run or sole_reader(graph, node)):
        run.append(node.op)
        node = node.inputs[0]
    return node, tuple(reversed(run))


def combined(run: Iterable[Scaling], weights: Weights, channels: int) -> tuple[Array, Array]:
    """The whole run as x * scale + shift, in float64."""
    scale, shift = np.ones(channels), np.zeros(channels)
    for op in run:
        factor, offset = scale_and_shift(op, weights)
        scale, shift = scale * factor, shift * factor + offset
    return scale, shift


def shifts(run: Iterable[Scaling]) -> bool:
    return not all(op.keeps_zero for op in run)
