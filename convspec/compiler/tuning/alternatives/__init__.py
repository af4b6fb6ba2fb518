"""Graph rewrites that pay only on some machines, so the planner decides on each.

A rule is given a node, and offers other nodes for it. As with a pass's replacements,
`substitute(graph, {each.replaced[-1]: each.nodes[-1]})` applies one.
"""

from convspec.compiler.tuning.alternatives.alternative import Alternative
from convspec.compiler.tuning.alternatives.merge_groups import merge_groups
from convspec.compiler.tuning.alternatives.merge_upsampling import merge_upsampling
from convspec.compiler.tuning.geometry import is_fixed
from convspec.graph import Graph, Node
from convspec.weights.derived import DerivedWeights


def find_alternatives(graph: Graph, weights: DerivedWeights) -> dict[Node, list[Alternative]]:
    """By the node whose result they give. Those of one node all replace the same nodes."""
    found = {
        node: [*merge_upsampling(graph, node, weights)] or [*merge_groups(node, weights)]
        for node in filter(is_fixed, graph.live)
    }
    return {node: each for node, each in found.items() if each}
