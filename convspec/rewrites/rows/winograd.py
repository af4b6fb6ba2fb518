"""Winograd convolution on rows: gather the tiles, transform, multiply, and transform back.

The products, one for each point, can be taken in three ways. MatMul copies its right operand on
every call, so that should be the smaller one. A grouped Conv copies neither, and reads weights
fastest, but needs the tiles reordered on the way in and out.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convspec.arithmetic.formula import ceil_div
from convspec.backends.arrays import Array, Weights
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.steps import Step
from convspec.graph import ops
from convspec.rewrites.filters import Filters
from convspec.rewrites.form import Form, Work
from convspec.rewrites.interpolation import Algorithm
from convspec.rewrites.rows.layout import Rows, Tiling

_TILES: dict[int, list[tuple[int, ...]]] = {
    1: [(2,), (4,), (6,)],
    2: [(2, 2), (4, 4), (5, 4), (6, 6)],
}
_LEAST_CHANNELS = 32
#: MatMul works on this many columns at a time.
_COLUMNS = 16


class _Matrices(NamedTuple):
    """`kernels` is [points, outputs, inputs], and `tiles` is their number in one sample."""

    into: Array
    kernels: str
    out_of: Array
    outputs: int
    inputs: int
    tiles: int


#: From the gathered rows, [points × tiles, batch, inputs], to [places, tiles × batch, outputs].
_Product = Callable[[Emitter, str, _Matrices], str]


def forms(step: Step, op: ops.Conv, reads: Rows, batch: int) -> Iterator[Form]:
    (channels, *_), (filters, *outputs), kernel = (
        step.inputs[0].shape,
        step.node.shape,
        op.weight.shape[2:],
    )
    plain = (
        op.groups == 1
        and op.padding_mode == "zeros"
        and all(each.stride == 1 for each in op.windows)
    )
    if not plain or min(channels, filters) < _LEAST_CHANNELS or max(kernel) == 1:
        return
    tiles = {
        tuple(size if taps > 1 else 1 for size, taps in zip(tile, kernel, strict=True))
        for tile in _TILES.get(len(kernel), ())
    }
    for tile in sorted(tiles):
        algorithms = list(map(Algorithm, tile, kernel))
        if not all(each.is_stable for each in algorithms):
            continue
        writes = Rows(
            tuple(
                Tiling(size, window.dilation) for size, window in zip(tile, op.windows, strict=True)
            )
        )
        points, count = prod(each.products for each in algorithms), writes.tiles(outputs)
        axes = zip(algorithms, writes.tilings, outputs, strict=True)
        work = Work(
            macs=points * count * (channels * filters + points * channels + prod(tile) * filters),
            values=points * count * (2 * channels + filters) + step.node.size,
            nodes=10,
            weights=points * channels * filters,
            stored=4 * sum(each.products * tiling.count(size) for each, tiling, size in axes),
        )
        name, lower = (
            f"Winograd {'×'.join(map(str, tile))} on rows",
            partial(_lower, algorithms, reads, writes),
        )
        if count * batch >= filters / 4:
            yield Form(
                name,
                reads,
                writes,
                work.plus(Work(weights=2 * work.weights)),
                partial(lower, _tiles_first),
                points,
            )
            continue
        idle = ceil_div(count * batch, _COLUMNS) * _COLUMNS / batch - count
        yield Form(
            name,
            reads,
            writes,
            work.plus(Work(idle * work.weights, step.node.size)),
            partial(lower, _weights_first),
            points,
        )
        reordering = Work(values=points * count * (channels + filters), nodes=2)
        yield Form(
            f"{name}, grouped",
            reads,
            writes,
            work.plus(reordering),
            partial(lower, _grouped),
            points,
        )


def _lower(
    algorithms: list[Algorithm],
    reads: Rows,
    writes: Rows,
    multiply: _Product,
    emit: Emitter,
    step: Step,
    inputs: list[Any],
    weights: Weights,
) -> str:
    op, sizes, outputs = step.node.op, step.inputs[0].shape[1:], step.node.shape[1:]
    assert isinstance(op, ops.Conv)
    filters = Filters(emit, step, weights)
    into = reduce(
        np.kron,
        [np.array([each.input_weights(point) for point in each.points]) for each in algorithms],
    )
    kernels = filters.mixed(
        [np.array([each.tap_weights(point) for point in each.points]) for each in algorithms]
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
    (results, channels), tiles = filters.channels, writes.tiles(outputs)
    matrices = _Matrices(
        into, emit.reshape(kernels, len(into), results, channels), out_of, results, channels, tiles
    )
    wanted = [
        np.arange(each.products)[:, None] * window.dilation + tiling.origins(output) - window.before
        for each, window, tiling, output in zip(
            algorithms, op.windows, writes.tilings, outputs, strict=True
        )
    ]
    x = multiply(
        emit, reads.gather(emit, inputs[0], sizes, wanted, by_tile=multiply is _grouped), matrices
    )
    if filters.bias:
        x = emit(
            "Add", x, emit("Mul", out_of.any(1).astype(np.float32).reshape(-1, 1, 1), filters.bias)
        )
    return emit.reshape(x, len(out_of) * tiles, -1, results)


def _tiles_first(emit: Emitter, x: str, matrices: _Matrices) -> str:
    x = emit("MatMul", _transformed(emit, x, matrices), emit.transpose(matrices.kernels, 0, 2, 1))
    x = emit("MatMul", matrices.out_of, emit.reshape(x, len(matrices.into), -1))
    return emit.reshape(x, len(matrices.out_of), -1, matrices.outputs)


def _weights_first(emit: Emitter, x: str, matrices: _Matrices) -> str:
    x = emit("MatMul", matrices.kernels, emit.transpose(_transformed(emit, x, matrices), 0, 2, 1))
    x = emit("MatMul", matrices.out_of, emit.reshape(x, len(matrices.into), -1))
    return emit.transpose(emit.reshape(x, len(matrices.out_of), matrices.outputs, -1), 0, 2, 1)


def _transformed(emit: Emitter, x: str, matrices: _Matrices) -> str:
    points = len(matrices.into)
    return emit.reshape(
        emit("MatMul", matrices.into, emit.reshape(x, points, -1)), points, -1, matrices.inputs
    )


def _grouped(emit: Emitter, x: str, matrices: _Matrices) -> str:
    """Its rows come tile by tile. A tile is one pixel, with a channel group for each point."""
    points, inputs, outputs = len(matrices.into), matrices.inputs, matrices.outputs
    if emit.batch != 1:
        x = emit.transpose(emit.reshape(x, matrices.tiles, points, -1, inputs), 0, 2, 1, 3)
    x = emit("MatMul", matrices.into, emit.reshape(x, -1, points, inputs))
    x = emit.transpose(emit.reshape(x, 1, 1, -1, points * inputs), 0, 3, 1, 2)
    x = emit(
        "Conv", x, emit.reshape(matrices.kernels, points * outputs, inputs, 1, 1), group=points
    )
    x = emit.reshape(emit.transpose(x, 0, 2, 3, 1), -1, points, outputs)
    return emit.transpose(emit("MatMul", matrices.out_of, x), 1, 0, 2)
