"""The forms on rows: convolution, and the layers that can follow it with no change of layout."""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from convspec.arithmetic.window import Window
from convspec.backends.arrays import Weights
from convspec.backends.onnx import pointwise
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.steps import Step
from convspec.graph import ops
from convspec.rewrites.form import Form, Work, stay_inside
from convspec.rewrites.rows import winograd
from convspec.rewrites.rows.layout import Rows

_KEEP_ZERO = (
    "relu",
    "relu6",
    "leaky_relu",
    "elu",
    "gelu",
    "silu",
    "mish",
    "hard_swish",
    "tanh",
    "abs",
)


def forms(step: Step, reads: Rows, batch: int) -> Iterator[Form]:
    op, sizes, outputs = step.node.op, step.inputs[0].shape[1:], step.node.shape[1:]
    keeps_zero = isinstance(op, ops.Activation) and op.function in _KEEP_ZERO
    if keeps_zero or isinstance(op, ops.Elementwise | ops.Concat):
        yield Form(
            "on rows",
            reads,
            reads,
            Work(values=step.node.size * len(step.inputs) / 2, nodes=1),
            _pointwise,
        )
    elif isinstance(op, ops.Conv):
        yield from winograd.forms(step, op, reads, batch)
    elif isinstance(op, ops.Pool) and op.reduce == "max":
        windows = list(map(Window.at, op.windows, sizes))
        if (taps := prod(window.kernel for window in windows)) <= 9 and stay_inside(windows, sizes):
            work = Work(
                values=2 * taps * step.node.size, nodes=taps + 1, stored=4 * taps * sum(outputs)
            )
            yield Form(
                "pool on rows",
                reads,
                Rows.in_order(len(sizes)),
                work,
                partial(_max_pool, windows, reads),
            )


def _pointwise(emit: Emitter, step: Step, inputs: list[Any], weights: Weights) -> str:
    op = step.node.op
    if isinstance(op, ops.Activation):
        return pointwise.activation(emit, inputs[0], op)
    if isinstance(op, ops.Elementwise):
        return str(reduce(lambda left, right: emit(op.operation.title(), left, right), inputs))
    return emit("Concat", *inputs, axis=2)


def _max_pool(
    windows: list[Window],
    reads: Rows,
    emit: Emitter,
    step: Step,
    inputs: list[Any],
    weights: Weights,
) -> str:
    taps = [
        [np.arange(output)[None] * window.stride + tap for tap in window.taps(0)]
        for window, output in zip(windows, step.node.shape[1:], strict=True)
    ]
    sizes = step.inputs[0].shape[1:]
    return emit(
        "Max",
        *(reads.gather(emit, inputs[0], sizes, wanted, zeros=1) for wanted in product(*taps)),
    )
