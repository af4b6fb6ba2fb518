"""The forms on rows: convolution, and the layers that can follow it with no change of layout."""

from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np

from convspec.arithmetic.window import Window
from convspec.compiler.tuning.channels_last import winograd
from convspec.compiler.tuning.channels_last.rows import Level, Rows, bands, in_order
from convspec.compiler.tuning.form import Form, Method, NodeToLower
from convspec.compiler.tuning.geometry import stay_inside
from convspec.compiler.tuning.work import Work
from convspec.graph import Node, ops

_LEAST_CHANNELS = 32
_MOST_POOLED = 9


def forms(node: Node, reads: Rows, batch: int) -> Iterator[Form]:
    op, (channels, *sizes), outputs = node.op, node.inputs[0].shape, node.shape[1:]
    if isinstance(op, ops.Conv):
        is_plain = op.groups == 1 and op.padding_mode == "zeros"
        if is_plain and min(channels, node.shape[0]) >= _LEAST_CHANNELS:
            yield from winograd.forms(node, op, reads, batch)
    elif isinstance(op, ops.Pool) and op.reduce == "max":
        windows = list(map(Window.at, op.windows, sizes))
        taps = prod(window.kernel for window in windows)
        if taps <= _MOST_POOLED and stay_inside(windows, sizes):
            work = Work(values=taps * node.size, nodes=3)
            lower = partial(_max_pool, windows, reads)
            yield Form(Method("pool"), reads, in_order(outputs), work, lower)
    elif op == ops.Concat() or _treats_all_values_alike(op):
        work = Work(values=node.size * len(node.inputs) / 2, nodes=len(node.inputs))
        yield Form(Method("pointwise"), reads, reads, work, partial(_pointwise, reads))


def _treats_all_values_alike(op: ops.Op) -> bool:
    """Such an op need not know where the channels are, and leaves the rows of zeros as they are."""
    has_no_channel_values = op.family in ("activation", "join") and not op.parameters
    return op.per_value and op.keeps_zero and has_no_channel_values


def _pointwise(rows: Rows, given: NodeToLower) -> str:
    if isinstance(given.node.op, ops.Concat):
        return given.emit("Concat", *given.inputs, axis=2)
    return given.lower_reshaped(given.inputs, lambda channels: (rows.length, channels))


def _max_pool(windows: list[Window], reads: Rows, given: NodeToLower) -> str:
    emit, node, inputs, _ = given
    channels, outputs = node.shape[0], node.shape[1:]
    wanted = [
        [
            Level(0, band.count(output), band.size * window.stride),
            Level(0, band.size, window.stride),
            Level(0, window.kernel, window.dilation),
        ]
        for window, band, output in zip(windows, bands(outputs), outputs, strict=True)
    ]
    # [blocks, places, taps], with one more place in each block for its row of zeros.
    index = reads.locate(emit, node.inputs[0].shape[1:], wanted)
    index = emit("Pad", index, [0, 0, 0, 0, 1, 0], np.int32(reads.length - 1))
    x = emit("Gather", inputs[0], index, axis=1)
    return in_order(outputs).biased(emit, emit.reduce("ReduceMax", x, [3]), channels, None)
