"""Convolutions on rows as one matrix product. They save no arithmetic, only changes of layout."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod

from convspec.arithmetic.window import Window
from convspec.backends.onnx.lower import stored_filters
from convspec.compiler.tuning.channels_last.rows import Level, Levels, Rows, bands, in_order
from convspec.compiler.tuning.form import Form, Method, NodeToLower
from convspec.compiler.tuning.geometry import tiles_its_output
from convspec.compiler.tuning.work import Work
from convspec.graph import Node, ops

_DIRECT = Method("direct")
MOST_TAPS = 9


def forms(node: Node, op: ops.Conv | ops.ConvTranspose, reads: Rows) -> Iterator[Form]:
    (channels, *sizes), outputs = node.inputs[0].shape, node.shape[1:]
    kernel = op.weight.shape[2:]
    taps, weights = prod(kernel), prod(op.weight.shape)
    work = Work(values=node.size, nodes=5, weights=weights)
    if isinstance(op, ops.ConvTranspose):
        if tiles_its_output(node):
            writes = reads.spread(kernel)
            work = work._replace(macs=reads.length * weights)
            yield Form(_DIRECT, reads, writes, work, partial(_transposed, writes))
    elif all(each.at(size) == Window(1) for each, size in zip(op.windows, sizes, strict=True)):
        work = work._replace(macs=reads.length * weights)
        yield Form(_DIRECT, reads, reads, work, partial(_convolved, None, reads, reads))
    elif taps <= MOST_TAPS:
        writes = in_order(outputs)
        work = work.plus(Work(writes.length * weights, writes.length * taps * channels / 2, 2))
        wanted = window_positions(list(map(Window.at, op.windows, sizes)), outputs)
        yield Form(_DIRECT, reads, writes, work, partial(_convolved, wanted, reads, writes))


def window_positions(windows: Sequence[Window], outputs: tuple[int, ...]) -> list[Levels]:
    """What each output reads, in the order of `in_order`."""
    return [
        [
            Level(0, band.count(output), band.size * window.stride),
            Level(0, band.size, window.stride),
            Level(-window.before, window.kernel, window.dilation),
        ]
        for window, band, output in zip(windows, bands(outputs), outputs, strict=True)
    ]


def _convolved(wanted: list[Levels] | None, reads: Rows, writes: Rows, given: NodeToLower) -> str:
    emit, node, inputs, weights = given
    (filters, *outputs), x = node.shape, inputs[0]
    kernel, bias = stored_filters(node, weights, emit)
    matrix = emit.reshape(emit.transpose(kernel, *range(2, len(outputs) + 2), 1, 0), -1, filters)
    if wanted:
        x = emit.reshape(
            reads.windows(emit, x, node.inputs[0].shape[1:], wanted), 0, writes.length, -1
        )
    return writes.biased(emit, emit("MatMul", x, matrix), filters, bias)


def _transposed(writes: Rows, given: NodeToLower) -> str:
    emit, node, inputs, weights = given
    filters, *outputs = node.shape
    kernel, bias = stored_filters(node, weights, emit)
    matrix = emit.reshape(emit.transpose(kernel, 0, *range(2, len(outputs) + 2), 1), 0, -1)
    return writes.biased(emit, emit("MatMul", inputs[0], matrix), filters, bias)
