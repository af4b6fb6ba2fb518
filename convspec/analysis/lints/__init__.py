"""Warnings: what runs, but is probably a mistake."""

from collections.abc import Callable, Iterator
from math import gcd

from convspec.analysis.lints.border import dropped_border
from convspec.analysis.lints.gridding import sparse_grids
from convspec.arithmetic.window import Window
from convspec.diagnostics import Diagnostic, Span
from convspec.diagnostics.wording import quoted, shape_text
from convspec.graph import Graph, Node, Parameter, ops

Finding = tuple[Node, Diagnostic]
_COLOURS = (1, 3, 4)


def warnings(graph: Graph, sound: bool) -> list[Diagnostic]:
    """In a graph that is not `sound`, only an input's shape is judged: it may be the cause."""
    lints: list[Callable[[Graph], Iterator[Finding]]] = [_odd_inputs]
    if sound:
        lints += [_unused, _windows, _stacked_linear, dropped_border, sparse_grids]
    unique: dict[tuple[str, Span], Diagnostic] = {}
    for node, warning in (finding for lint in lints for finding in lint(graph)):
        key = (warning.code, node.scope.span)
        if key in unique or any(warning.code in each.allow for each in node.scope.lineage()):
            continue
        allow = f"allow: {warning.code}"
        how = f"add `{allow}` here" if node.inputs else f"write `{{shape: …, {allow}}}`"
        help = f"{warning.help}\nif it is meant, {how}"
        unique[key] = node.scope.locate(warning._replace(help=help))
    return list(unique.values())


def _odd_inputs(graph: Graph) -> Iterator[Finding]:
    for node in graph.inputs.values():
        if node.dtype == "int64":
            continue
        shape, text = node.shape, shape_text(node.shape)
        if _looks_channels_last(shape):
            batched = len(shape) == 4 and shape[0] == 1
            message = f"{text} looks channels-last{', with a batch axis' if batched else ''}"
            help = f"put the channels first: `{[shape[-1], *shape[1 if batched else 0 : -1]]}`"
            yield node, Diagnostic("channels-last", message, help, option="shape")
        elif len(shape) == 4 and shape[1] in (1, 3) and min(shape[2:]) >= 8:
            message = f"{text} looks as if it has a batch axis; it is read as a 3-D volume"
            help = f"leave the batch axis out: `{list(shape[1:])}`"
            yield node, Diagnostic("batch-axis", message, help, option="shape")


def _looks_channels_last(shape: tuple[int, ...]) -> bool:
    """A long sound in mono or stereo, or a picture that is not far from square."""
    if len(shape) < 3:
        return len(shape) == 2 and shape[0] >= 1000 and shape[1] <= 2
    short, long = sorted(shape[-3:-1])
    return shape[-1] in _COLOURS and short >= 8 and long <= 4 * short


def _unused(graph: Graph) -> Iterator[Finding]:
    # A constant only counts the samples of whatever is written before it.
    readers = (node for node in graph.nodes if not isinstance(node.op, ops.Constant))
    used = {source for node in readers for source in node.inputs} | set(graph.outputs.values())
    for node in graph.nodes:
        if node not in used:
            what = "the input" if node.scope.kind == "input" else "the output of"
            message = f"{what} {quoted(node.scope.path)} is never used"
            help = "read it with `from` or a join, list it under `outputs`, or remove it"
            yield node, Diagnostic("unused-layer", message, help)


def _windows(graph: Graph) -> Iterator[Finding]:
    for node in graph.live:
        if isinstance(node.op, ops.ConvTranspose):
            yield from _checkerboard(node, node.op)
        elif isinstance(node.op, ops.Windowed):
            yield from _skipped_input(graph, node)
            if not isinstance(node.op, ops.Conv) or node.op.padding_mode == "zeros":
                yield from _padding_only(node, node.op.windows)


def _skipped_input(graph: Graph, node: Node) -> Iterator[Finding]:
    source, window = node.inputs[0], _skipping(node)
    is_output = source in graph.outputs.values()
    # A shortcut may skip cells that the main branch reads.
    if window and not is_output and all(map(_skipping, graph.readers[source])):
        message = f"with a stride of {window.stride}, this kernel never reads some of its input"
        help = "use a kernel as large as the stride, with no dilation, or pool first"
        yield node, Diagnostic("stride-skips-input", message, help, option="stride")


def _padding_only(node: Node, windows: tuple[Window, ...]) -> Iterator[Finding]:
    for window, size, output in zip(windows, node.inputs[0].shape[1:], node.shape[1:], strict=True):
        window = window.at(size)
        if window.taps(0)[-1] < 0 or window.taps(output - 1)[0] >= size:
            message = (
                f"some outputs see only padding: it is {max(window.padding)}, "
                f"and the kernel spans {window.span}"
            )
            help = f"use at most {window.span - 1}"
            yield node, Diagnostic("padding-only-output", message, help, option="padding")


def _skipping(node: Node) -> Window | None:
    if isinstance(node.op, ops.Conv | ops.Pool):
        for window, output in zip(node.op.windows, node.shape[1:], strict=True):
            phases = min(window.kernel, window.stride // gcd(window.stride, window.dilation))
            if phases < window.stride and output > 1:
                return window
    return None


def _checkerboard(node: Node, op: ops.ConvTranspose) -> Iterator[Finding]:
    for window, size in zip(op.windows, node.inputs[0].shape[1:], strict=True):
        uneven = window.kernel % window.stride or gcd(window.stride, window.dilation) > 1
        if uneven and size > 1 and isinstance(op.weight, Parameter):
            message = (
                f"a kernel of {window.kernel} at a stride of {window.stride} overlaps unevenly, "
                f"which draws a checkerboard"
            )
            help = "use a kernel that is a multiple of the stride, or `upsample` and then `conv`"
            yield node, Diagnostic("checkerboard", message, help, option="kernel")


def _stacked_linear(graph: Graph) -> Iterator[Finding]:
    for node in graph.live:
        if (form := _dense_form(node.op)) is None:
            continue
        source = node.inputs[0]
        while source.op.passes_through and len(graph.readers[source]) == 1:
            source = source.inputs[0]
        is_output = source in graph.outputs.values()
        if _dense_form(source.op) == form and len(graph.readers[source]) == 1 and not is_output:
            message = (
                f"nothing stands between {quoted(source.scope.path)} and this layer, so the two "
                f"are one linear map"
            )
            yield node, Diagnostic("stacked-linear", message, "put an activation between them")


def _dense_form(op: ops.Op) -> tuple[int, ...] | None:
    """The kernel of a learned, dense layer. Pairs that differ in it are usually a factorisation."""
    if isinstance(op, ops.Linear) or (isinstance(op, ops.Conv) and op.groups == 1):
        return op.weight.shape[2:] if isinstance(op.weight, Parameter) else None
    return None
