"""Lets each constant take its batch size from the network's input, not from the layer before it.

That layer may then be dropped or folded, and a runtime need not keep its result only to measure it.
"""

from convspec.graph import Graph, ops
from convspec.graph.rebuilding import new_node, substitute
from convspec.support.arrays import Weights


def detach_constants(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    first = next(iter(graph.inputs.values()))
    detached = {
        node: new_node(node.op, [first], node.scope)
        for node in graph.live
        if isinstance(node.op, ops.Constant) and node.inputs != (first,)
    }
    return substitute(graph, detached), weights
