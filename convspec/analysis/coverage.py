"""Warnings about cells that a whole path of layers fails to reach."""

from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.wording import count, listing
from convspec.graph import Graph, Node, ops


class _Unread(NamedTuple):
    """How many cells at the end of an axis no output needs, and the layer that left them."""

    cells: int = 0
    cause: Node | None = None


class _Dilated(NamedTuple):
    """The dilated layers that a path has just been through, and whether a dense one came before."""

    dilations: frozenset[int] = frozenset()
    layers: int = 0
    last: Node | None = None
    after_dense: bool = False


def cell_noun(rank: int, axis: int) -> str:
    return ("step", "row column", "slice row column")[rank - 1].split()[axis]


def dropped_border(graph: Graph) -> Iterator[tuple[Node, Diagnostic]]:
    unread = {node: [_Unread()] * len(node.spatial) for node in graph.outputs.values()}
    for node in reversed(graph.live):
        for source in node.operands if node in unread else ():
            here = [
                _unread_in(source, node, axis, unread[node]) for axis in range(len(source.spatial))
            ]
            unread[source] = [
                min(pair, key=lambda each: each.cells)
                for pair in zip(here, unread.get(source, here), strict=True)
            ]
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


def _unread_in(source: Node, node: Node, axis: int, unread: list[_Unread]) -> _Unread:
    """Any op not known to leave cells is taken to read all, so that the warning is never false."""
    op, size = node.op, source.spatial[axis].value
    if isinstance(op, ops.Pool) or (
        isinstance(op, ops.Conv) and op.padding_mode in ("zeros", "replicate")
    ):
        last = op.windows[axis].at(size).taps(node.shape[axis + 1] - 1 - unread[axis].cells)[-1]
        return (
            _Unread(min(size - 1 - last, size), unread[axis].cause or node)
            if last < size - 1
            else _Unread()
        )
    if isinstance(op, ops.Pad) and op.mode == "zeros":
        return unread[axis]._replace(cells=max(unread[axis].cells - op.amounts[axis][1], 0))
    local = node.dims is source.dims or isinstance(
        op, ops.Elementwise | ops.Concat | ops.Slice | ops.Embedding
    )
    if local and not isinstance(op, ops.GroupNorm) and node.spatial[axis].value == size:
        return unread[axis]
    return _Unread()


def gridding(graph: Graph) -> Iterator[tuple[Node, Diagnostic]]:
    """Dilations with a common factor, with no later layer to mix the grids that they keep apart."""
    if not any(
        window.dilation > 1 for node in graph.live for window in getattr(node.op, "windows", ())
    ):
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
    if axis >= len(node.spatial) or isinstance(
        node.op, ops.AdaptivePool | ops.Resize | ops.ConvTranspose
    ):
        return None
    if not isinstance(node.op, ops.Conv | ops.Pool):
        return run
    window = node.op.windows[axis]
    if window.stride > 1:
        return None
    if window.kernel == 1:
        return run
    if window.dilation == 1:
        return _Dilated(after_dense=True)
    return _Dilated(run.dilations | {window.dilation}, run.layers + 1, node, run.after_dense)
