"""The forms on rows: convolution, and the layers that can follow it with no change of layout."""

from collections.abc import Iterator
from functools import partial
from math import prod

from convspec.arithmetic.window import Window
from convspec.compiler.tuning.channels_last import direct, winograd
from convspec.compiler.tuning.channels_last.rows import Rows, in_order
from convspec.compiler.tuning.form import Form, Method, NodeToLower
from convspec.compiler.tuning.geometry import stay_inside
from convspec.compiler.tuning.work import Work
from convspec.graph import Node, ops

_LEAST_CHANNELS = 32


def forms(node: Node, reads: Rows, batch: int) -> Iterator[Form]:
    op, (channels, *sizes), outputs = node.op, node.inputs[0].shape, node.shape[1:]
    if isinstance(op, ops.Conv | ops.ConvTranspose):
        plain = op.groups == 1 and getattr(op, "padding_mode", "zeros") == "zeros"
        if plain and channels >= _LEAST_CHANNELS:
            yield from direct.forms(node, op, reads)
            if isinstance(op, ops.Conv) and node.shape[0] >= _LEAST_CHANNELS:
                yield from winograd.forms(node, op, reads, batch)
    elif isinstance(op, ops.Pool) and op.reduce == "max":
        windows = list(map(Window.at, op.windows, sizes))
        taps = prod(window.kernel for window in windows)
        if taps <= direct.MOST_TAPS and stay_inside(windows, sizes):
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
    wanted = direct.window_positions(windows, outputs)
    x = reads.windows(emit, inputs[0], node.inputs[0].shape[1:], wanted)
    return in_order(outputs).biased(emit, emit.reduce("ReduceMax", x, [3]), channels, None)
