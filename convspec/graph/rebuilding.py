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
        if node not in rebuilt:
            inputs = tuple([rebuild(each, each) for each in node.inputs])
            if inputs == node.inputs and node is stands_for:
                rebuilt[node] = node
            else:
                rebuilt[node] = replace(node, inputs=inputs, stands_for=stands_for.written)
            nodes.append(rebuilt[node])
        return rebuilt[node]

    for node in graph.live:
        replacement = replacements.get(node, node)
        assert replacement.shape == node.shape, f"{node.scope.path} would change its shape"
        rebuilt[node] = rebuild(replacement, node)
    outputs = {name: rebuilt[node] for name, node in graph.outputs.items()}
    whole = replace(graph, nodes=nodes, outputs=outputs)
    return replace(whole, nodes=whole.live)


def sole_reader(graph: Graph, node: Node) -> Node | None:
    """The one node that needs this one's result. An output has none, as the user needs it too."""
    readers = graph.readers[node]
    return readers[0] if len(readers) == 1 and node not in graph.outputs.values() else None
