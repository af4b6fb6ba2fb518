"""The forms on rows: convolution, and the layers that can follow it with no change of layout."""

from collections.abc import Iterator
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from convspec.arithmetic.window import Window
from convspec.backends.arrays import Scaling, scale_and_shift
from convspec.backends.onnx import pointwise
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.steps import Step
from convspec.compiler.tuning.form import Form, Work
from convspec.compiler.tuning.rows import direct, winograd
from convspec.compiler.tuning.rows.layout import Rows, in_order
from convspec.compiler.tuning.steps import stay_inside
from convspec.graph import ops
from convspec.support.arrays import Weights

_LEAST_CHANNELS = 32
_KEEP_ZERO = (
    "relu", "relu6", "leaky_relu", "elu", "gelu", "silu", "mish", "hard_swish", "tanh", "abs"
)  # fmt: skip
_MOVE_ZERO = ("sigmoid", "hard_sigmoid")


def forms(step: Step, reads: Rows, batch: int) -> Iterator[Form]:
    op, (channels, *sizes), outputs = step.node.op, step.inputs[0].shape, step.node.shape[1:]
    function = op.function if isinstance(op, ops.Activation) else None
    passes = len(step.inputs) if function in _KEEP_ZERO or len(step.inputs) > 1 else 2
    if function in _KEEP_ZERO + _MOVE_ZERO or isinstance(
        op, ops.Elementwise | ops.Concat | Scaling
    ):
        work = Work(values=step.node.size * passes / 2, nodes=passes)
        yield Form("on rows", reads, reads, work, partial(_pointwise, reads))
    elif isinstance(op, ops.Conv | ops.ConvTranspose):
        plain = op.groups == 1 and getattr(op, "padding_mode", "zeros") == "zeros"
        if plain and channels >= _LEAST_CHANNELS:
            yield from direct.forms(step, op, reads)
            if isinstance(op, ops.Conv) and step.node.shape[0] >= _LEAST_CHANNELS:
                yield from winograd.forms(step, op, reads, batch)
    elif isinstance(op, ops.Pool) and op.reduce == "max":
        windows = list(map(Window.at, op.windows, sizes))
        taps = prod(window.kernel for window in windows)
        if taps <= direct.MOST_TAPS and stay_inside(windows, sizes):
            work = Work(values=taps * step.node.size, nodes=3)
            lower = partial(_max_pool, windows, reads)
            yield Form("pool on rows", reads, in_order(outputs), work, lower)


def _pointwise(layout: Rows, emit: Emitter, step: Step, inputs: list[Any], weights: Weights) -> str:
    op, channels = step.node.op, step.node.shape[0]
    if isinstance(op, ops.Elementwise):
        return str(reduce(partial(emit, op.operation.title()), inputs))
    if isinstance(op, ops.Concat):
        return emit("Concat", *inputs, axis=2)
    if isinstance(op, ops.Activation):
        x = pointwise.activation(emit, inputs[0], op)
        if op.function in _KEEP_ZERO:
            return x
        ones = layout.mask(emit, emit.constant(np.ones(channels)))
        x = emit("Mul", emit.reshape(x, -1, layout.block, channels), ones)
        return layout.shifted(emit, x, channels, None)
    assert isinstance(op, Scaling)
    scale, shift = scale_and_shift(op, weights)
    return layout.shifted(emit, emit("Mul", inputs[0], scale), channels, emit.constant(shift))


def _max_pool(
    windows: list[Window],
    reads: Rows,
    emit: Emitter,
    step: Step,
    inputs: list[Any],
    weights: Weights,
) -> str:
    channels, outputs = step.node.shape[0], step.node.shape[1:]
    wanted = direct.window_positions(windows, outputs)
    x = reads.windows(emit, inputs[0], step.inputs[0].shape[1:], wanted)
    return in_order(outputs).shifted(emit, emit.reduce("ReduceMax", x, [3]), channels, None)
