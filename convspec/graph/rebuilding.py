"""New graphs from old ones. Neither a graph nor its nodes are ever changed in place."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from convspec.graph import ops
from convspec.graph.graph import Graph, Node, Scope
from convspec.graph.rules import Rules, values


def new_node(op: ops.Op, inputs: Sequence[Node], scope: Scope) -> Node:
    """A node that no layer wrote. Its time and its faults count as `scope`'s."""
    rules = Rules()
    dims = op.dims([node.dims for node in inputs], rules)
    assert rules.failure is None, rules.failure
    return Node(op, tuple(inputs), dims, values(dims), scope, tuple(rules.conditions))


def substitute(graph: Graph, replacements: Mapping[Node, Node]) -> Graph:
    """The graph with some nodes replaced, and without those that nothing needs any more.

    A replacement gives the same values as the node that it replaces. It is an earlier node of the
    graph, or a new one that is built on earlier ones.
    """
    if not replacements and len(graph.live) == len(graph.nodes):
        return graph
    rebuilt: dict[Node, Node] = {}
    nodes: list[Node] = []

    def rebuild(node: Node, stands_for: Node) -> Node:
        inputs = tuple([rebuilt.get(each) or rebuild(each, each) for each in node.inputs])
        result = node
        if inputs != node.inputs or node is not stands_for:
            result = Node(node.op, inputs, node.dims, node.shape, node.scope, node.conditions)
            result.stands_for = stands_for.written
        rebuilt[node] = result
        nodes.append(result)
        return result

    for node in graph.live:
        replacement = replacements.get(node, node)
        assert replacement.shape == node.shape, f"{node.scope.path} would change its shape"
        rebuilt[node] = rebuilt.get(replacement) or rebuild(replacement, node)
    outputs = {name: rebuilt[node] for name, node in graph.outputs.items()}
    result = replace(graph, nodes=nodes, outputs=outputs)
    result.nodes = result.live
    return result


def sole_reader(graph: Graph, node: Node) -> Node | None:
    """The one node that needs this one's result. An output has none, as the user needs it too."""
    readers = graph.readers[node]
    return readers[0] if len(readers) == 1 and node not in graph.outputs.values() else None
