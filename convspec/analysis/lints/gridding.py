"""The warning for stacked dilations that sample a sparse grid."""

from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

from convspec.diagnostics import Diagnostic
from convspec.graph import Graph, Node, ops


class _Dilated(NamedTuple):
    """The dilated layers that a path has just been through, and whether a dense one came before."""

    dilations: frozenset[int] = frozenset()
    layers: int = 0
    last: Node | None = None
    after_dense: bool = False


def sparse_grids(graph: Graph) -> Iterator[tuple[Node, Diagnostic]]:
    """Dilations with a common factor, with no later layer to mix the grids that they keep apart."""
    windowed = (node.op for node in graph.live if isinstance(node.op, ops.Windowed))
    if all(window.dilation == 1 for op in windowed for window in op.windows):
        return
    for axis in range(3):
        runs: dict[Node, _Dilated] = {}
        ended = []
        for node in graph.live:
            run = _joined([runs[source] for source in node.operands])
            after = _after(node, axis, run)
            if after is None:
                ended.append(run)
            runs[node] = after or _Dilated()
        for run in [*ended, *(runs[node] for node in graph.outputs.values())]:
            # A rising series after a dense layer, as in WaveNet, leaves no gaps.
            stacked = (
                run.layers >= 3 and len(run.dilations) == 1 if run.after_dense else run.layers >= 2
            )
            if run.last and stacked and (factor := gcd(*run.dilations)) > 1:
                message = (
                    f"{run.layers} layers in a row have dilations that are multiples of {factor}, "
                    f"so each output sees a sparse grid"
                )
                help = (
                    "use dilations with no common factor, such as 1, 2, 3, or end with an "
                    "undilated layer"
                )
                yield run.last, Diagnostic("gridding", message, help, option="dilation")


def _joined(runs: list[_Dilated]) -> _Dilated:
    longest = max(runs, key=lambda each: each.layers, default=_Dilated())
    return longest._replace(
        dilations=frozenset().union(*(each.dilations for each in runs)),
        after_dense=any(each.after_dense for each in runs),
    )


def _after(node: Node, axis: int, run: _Dilated) -> _Dilated | None:
    """The run once it has passed this node, or None where the resolution changes."""
    if axis >= len(node.spatial) or node.op.family == "upsampling":
        return None
    space = node.space(axis)
    if not (window := space.window):
        return None if node.op.family == "pooling" and space.kind != "pointwise" else run
    if window.stride > 1:
        return None
    if window.kernel == 1:
        return run
    if window.dilation == 1:
        return _Dilated(after_dense=True)
    return _Dilated(run.dilations | {window.dilation}, run.layers + 1, node, run.after_dense)
