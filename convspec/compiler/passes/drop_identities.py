"""Drops the layers that do nothing at inference, and those that no output needs."""

from convspec.graph import Graph, Node, ops
from convspec.graph.rebuilding import substitute
from convspec.graph.rules import always_equal
from convspec.support.arrays import Weights

#: These select or arrange values in their order, so they do nothing if they keep the shape.
_KEEP_ORDER = ops.Flatten | ops.Reshape | ops.Pad | ops.Crop | ops.Slice | ops.AdaptivePool


def drop_identities(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    identities = {node: node.inputs[0] for node in graph.live if _does_nothing(node)}
    return substitute(graph, identities), weights


def _does_nothing(node: Node) -> bool:
    match op := node.op:
        case ops.Affine():
            return set(op.scale) == {1} and not any(op.shift)
        case ops.Normalize():
            return set(op.std) == {1} and not any(op.mean)
        case ops.Resize():
            return set(op.scale or [1]) == {1} and always_equal(node.dims, node.inputs[0].dims)
    if isinstance(op, _KEEP_ORDER):
        return always_equal(node.dims, node.inputs[0].dims)
    return op.passes_through or (op.family == "join" and len(node.inputs) == 1)
