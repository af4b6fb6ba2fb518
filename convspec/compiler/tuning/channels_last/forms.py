"""The forms on rows: convolution, and the layers that can follow it with no change of layout."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from convspec.arithmetic.window import Window
from convspec.backends.onnx.emitter import Emitter
from convspec.compiler.tuning.channels_last import direct, winograd
from convspec.compiler.tuning.channels_last.rows import Rows, in_order
from convspec.compiler.tuning.form import Form, Method, lower_reshaped
from convspec.compiler.tuning.geometry import stay_inside
from convspec.compiler.tuning.work import Work
from convspec.graph import Node, ops
from convspec.support.arrays import Weights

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
        passes = len(node.inputs) if op.keeps_zero else 2
        work = Work(values=node.size * passes / 2, nodes=passes)
        yield Form(Method("pointwise"), reads, reads, work, partial(_pointwise, reads))


def _treats_all_values_alike(op: ops.Op) -> bool:
    """Such an op need not know where the channels are. If it changes the rows of zeros, they are
    multiplied by 0 afterwards, so they must stay finite."""
    if isinstance(op, ops.Activation) and op.per_value:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(op.definition.numpy(np, np.zeros(1), *op.call_arguments)))
    return op.family == "join" and op.per_value and op.keeps_zero


def _pointwise(rows: Rows, emit: Emitter, node: Node, inputs: list[Any], weights: Weights) -> str:
    if not node.op.per_value:
        return emit("Concat", *inputs, axis=2)
    x = lower_reshaped(emit, node, inputs, weights, lambda shape: (rows.length, shape[0]))
    if node.op.keeps_zero:
        return x
    channels = node.shape[0]
    ones = rows.mask(emit, emit.constant(np.ones(channels)))
    x = emit("Mul", emit.reshape(x, -1, rows.block, channels), ones)
    return rows.biased(emit, x, channels, None)


def _max_pool(
    windows: list[Window],
    reads: Rows,
    emit: Emitter,
    node: Node,
    inputs: list[Any],
    weights: Weights,
) -> str:
    channels, outputs = node.shape[0], node.shape[1:]
    wanted = direct.window_positions(windows, outputs)
    x = reads.windows(emit, inputs[0], node.inputs[0].shape[1:], wanted)
    return in_order(outputs).biased(emit, emit.reduce("ReduceMax", x, [3]), channels, None)
