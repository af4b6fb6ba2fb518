"""Winograd convolution as three matrix products, and the layers that can follow it on rows."""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from convspec.arithmetic.formula import ceil_div
from convspec.arithmetic.window import Window
from convspec.backends.arrays import Weights
from convspec.backends.onnx import pointwise
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.steps import Step
from convspec.graph import ops
from convspec.rewrites.filters import Filters
from convspec.rewrites.form import Form, Work, stay_inside
from convspec.rewrites.interpolation import Algorithm
from convspec.rewrites.rows.layout import Rows, Tiling

_TILES: dict[int, list[tuple[int, ...]]] = {
    1: [(2,), (4,), (6,)],
    2: [(2, 2), (4, 4), (5, 4), (6, 6)],
}
_LEAST_CHANNELS = 32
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
#: MatMul copies its right operand on every call, and works on this many columns at a time.
_COLUMNS = 16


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
        yield from _winograd_forms(step, op, reads, batch)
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


def _winograd_forms(step: Step, op: ops.Conv, reads: Rows, batch: int) -> Iterator[Form]:
    (channels, *_), (filters, *outputs) = step.inputs[0].shape, step.node.shape
    plain = (
        op.groups == 1
        and op.padding_mode == "zeros"
        and all(each.stride == 1 for each in op.windows)
    )
    if not plain or min(channels, filters) < _LEAST_CHANNELS or max(op.weight.shape[2:]) == 1:
        return
    kernel = op.weight.shape[2:]
    tiles = (
        tuple(size if taps > 1 else 1 for size, taps in zip(tile, kernel, strict=True))
        for tile in _TILES.get(len(kernel), ())
    )
    for tile in sorted(set(tiles)):
        algorithms = list(map(Algorithm, tile, kernel))
        if not all(each.is_stable for each in algorithms):
            continue
        writes = Rows(
            tuple(
                Tiling(size, window.dilation) for size, window in zip(tile, op.windows, strict=True)
            )
        )
        points, count = prod(each.products for each in algorithms), writes.tiles(outputs)
        weights_first = count * batch < filters / 4
        columns = ceil_div(count * batch, _COLUMNS) * _COLUMNS / batch if weights_first else count
        stored = 4 * sum(
            each.products * tiling.count(size)
            for each, tiling, size in zip(algorithms, writes.tilings, outputs, strict=True)
        )
        work = Work(
            macs=points
            * (columns * channels * filters + count * (points * channels + prod(tile) * filters)),
            values=points * count * (2 * channels + filters) + step.node.size * (1 + weights_first),
            nodes=10,
            weights=points * channels * filters * (1 if weights_first else 3),
            stored=stored,
        )
        lower = partial(_winograd, algorithms, reads, writes, weights_first)
        yield Form(
            f"Winograd {'×'.join(map(str, tile))} on rows", reads, writes, work, lower, points
        )


def _winograd(
    algorithms: list[Algorithm],
    reads: Rows,
    writes: Rows,
    weights_first: bool,
    emit: Emitter,
    step: Step,
    inputs: list[Any],
    weights: Weights,
) -> str:
    """With few tiles the weights are the left operand, so that it is the tiles that are copied."""
    op, sizes, outputs = step.node.op, step.inputs[0].shape[1:], step.node.shape[1:]
    assert isinstance(op, ops.Conv)
    filters = Filters(emit, step, weights)
    (results, channels), points = filters.channels, prod(each.products for each in algorithms)
    wanted = [
        np.arange(each.products)[:, None] * window.dilation + tiling.origins(output) - window.before
        for each, window, tiling, output in zip(
            algorithms, op.windows, writes.tilings, outputs, strict=True
        )
    ]
    into = reduce(
        np.kron,
        [np.array([each.input_weights(point) for point in each.points]) for each in algorithms],
    )
    out_of = reduce(
        np.kron,
        [
            np.array(
                [[each.output_weight(point, j) for point in each.points] for j in range(each.tile)]
            )
            for each in algorithms
        ],
    )
    # One more place in each tile, always zero, provides the row of zeros.
    out_of = np.pad(out_of, [(0, 1), (0, 0)])
    kernels = filters.mixed(
        [np.array([each.tap_weights(point) for point in each.points]) for each in algorithms]
    )
    kernels = emit.reshape(kernels, points, results, channels)

    x = emit.reshape(reads.gather(emit, inputs[0], sizes, wanted), points, -1)
    x = emit.reshape(emit("MatMul", into, x), points, -1, channels)
    x = (
        emit("MatMul", kernels, emit.transpose(x, 0, 2, 1))
        if weights_first
        else emit("MatMul", x, emit.transpose(kernels, 0, 2, 1))
    )
    x = emit("MatMul", out_of, emit.reshape(x, points, -1))
    x = (
        emit.transpose(emit.reshape(x, len(out_of), results, -1), 0, 2, 1)
        if weights_first
        else emit.reshape(x, len(out_of), -1, results)
    )
    if filters.bias:
        x = emit(
            "Add", x, emit("Mul", out_of.any(1).astype(np.float32).reshape(-1, 1, 1), filters.bias)
        )
    return emit.reshape(x, len(out_of) * writes.tiles(outputs), -1, results)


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
