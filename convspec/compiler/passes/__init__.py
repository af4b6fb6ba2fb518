"""Rewrites that make any model smaller and faster, and leave its results as they are.

Each is a function from a graph and its weights to a graph and its weights.
"""

from collections.abc import Callable

from convspec.compiler.passes.detach_constants import detach_constants
from convspec.compiler.passes.drop_identities import drop_identities
from convspec.compiler.passes.fold_backward import fold_backward
from convspec.compiler.passes.fold_forward import fold_forward
from convspec.compiler.passes.fold_pads import fold_pads
from convspec.compiler.passes.merge_branches import merge_branches
from convspec.graph import Graph
from convspec.support.arrays import Weights

Pass = Callable[[Graph, Weights], tuple[Graph, Weights]]

PASSES: list[Pass] = [
    drop_identities,  # First, so that no dropout stands between layers that could become one.
    detach_constants,
    fold_pads,
    merge_branches,
    fold_backward,  # After merging, so that a norm of the sum is folded too.
    fold_forward,  # The scalings that are left.
]


def run_passes(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    for rewrite in PASSES:
        graph, weights = rewrite(graph, weights)
    return graph, weights
