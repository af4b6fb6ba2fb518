"""The warning for input cells that no output depends on."""

from collections.abc import Iterator
from typing import NamedTuple

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.wording import cell_noun, count, listing
from convspec.graph import Graph, Node


class _Unread(NamedTuple):
    """How many cells at the end of an axis no output needs, and the layer that left them."""

    cells: int = 0
    cause: Node | None = None


def dropped_border(graph: Graph) -> Iterator[tuple[Node, Diagnostic]]:
    unread = {node: [_Unread()] * len(node.spatial) for node in graph.outputs.values()}
    for node in reversed(graph.live):
        for operand, source in enumerate(node.operands if node in unread else ()):
            here = unread[node]
            if not node.op.per_value or source.shape != node.shape:
                axes = range(len(source.spatial))
                here = [_unread_in(node, operand, axis, here) for axis in axes]
            if source in unread:
                pairs = zip(here, unread[source], strict=True)
                here = [min(pair, key=lambda each: each.cells) for pair in pairs]
            unread[source] = here
    for node in graph.inputs.values():
        lost = [(axis, each) for axis, each in enumerate(unread.get(node, [])) if each.cells]
        if lost and (cause := lost[0][1].cause):
            cells = listing(
                count(each.cells, cell_noun(len(node.spatial), axis)).removeprefix("1 ")
                for axis, each in lost
            )
            message = f"the last {cells} of the input cannot reach the output"
            help = "change the input's size, or this layer's padding"
            note = "this layer's last window stops short of the end of its input"
            yield cause, Diagnostic("dropped-border", message, help, notes=(note,))


def _unread_in(node: Node, operand: int, axis: int, unread: list[_Unread]) -> _Unread:
    """Any op not known to leave cells is taken to read all, so that the warning is never false."""
    space = node.space(axis, operand)
    if space.kind == "pointwise":
        return unread[axis]
    if not space.window or space.mirrors:
        return _Unread()
    needed = node.spatial_shape[axis] - unread[axis].cells
    cells = space.window.dropped(node.inputs[operand].spatial_shape[axis], needed)
    return _Unread(cells, unread[axis].cause or node) if cells else _Unread()
