"""A sum of many operands as sums of two, which are all that the integer kernel takes."""

from collections.abc import Sequence

from convspec.graph import Graph, Node, ops
from convspec.graph.rebuilding import new_node, substitute


def sums_in_pairs(graph: Graph) -> Graph:
    """By halves, since in a chain every partial sum would be large, and rounded coarsely."""

    def total(node: Node, terms: Sequence[Node]) -> Node:
        if len(terms) == 1:
            return terms[0]
        half = len(terms) // 2
        return new_node(node.op, [total(node, terms[:half]), total(node, terms[half:])], node.scope)

    replacements = {
        node: total(node, node.inputs)
        for node in graph.live
        if isinstance(node.op, ops.Elementwise)
        and node.op.operation == "add"
        and len(node.inputs) > 2
    }
    return substitute(graph, replacements)
