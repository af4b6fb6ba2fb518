"""Winograd convolution on rows: gather the tiles, transform, multiply, and transform back.

A long 1-D kernel takes the same steps, with Fourier's points.
"""

from collections.abc import Iterator
from functools import partial, reduce
from math import prod

import numpy as np

from convspec.arithmetic.formula import ceil_div
from convspec.compiler.tuning.channels_last.products import (
    Matrices,
    Multiply,
    grouped,
    tiles_first,
    weights_first,
)
from convspec.compiler.tuning.channels_last.rows import Level, Rows, TileAxis, tiled
from convspec.compiler.tuning.form import Form, Method, NodeToLower, Schedule
from convspec.compiler.tuning.geometry import convolution_of
from convspec.compiler.tuning.mixed_filters import MixedFilters
from convspec.compiler.tuning.transforms import Transforms, Winograd, fourier
from convspec.compiler.tuning.work import Work
from convspec.graph import Node, ops

_TILES: dict[int, list[tuple[int, ...]]] = {
    1: [(2,), (4,), (6,)],
    2: [(2, 2), (4, 4), (5, 4), (5, 5), (6, 6)],
}
#: The kernels that Fourier's points suit, and the tiles to try, as multiples of their overlap.
_LONG_KERNELS, _OVERLAPS = range(4, 66), (1, 2, 3)
#: MatMul works on this many columns at a time.
_COLUMNS = 16
_STRIP_BYTES = 2**22
#: A first guess at what a pass over values costs within the cache, against one outside it.
_IN_CACHE = 0.85


def forms(node: Node, op: ops.Conv, reads: Rows, batch: int) -> Iterator[Form]:
    channels, (filters, *outputs) = node.inputs[0].shape[0], node.shape
    if any(each.stride > 1 for each in op.windows):
        return
    for method, axes, rounding in _algorithms(op.weight.shape[2:]):
        tilings = [
            TileAxis(len(each.out_of), min(window.dilation, output))
            for each, window, output in zip(axes, op.windows, outputs, strict=True)
        ]
        writes, points = tiled(tilings, outputs), prod(len(each.into) for each in axes)
        gathered = prod(each.into.shape[1] for each in axes)
        count, weights = writes.blocks, points * channels * filters
        work = Work(
            macs=count * (weights + points * (gathered * channels + writes.block * filters)),
            values=count * ((gathered + points) * channels + (points + writes.block) * filters),
            nodes=10,
            weights=weights,
        )
        stored = 4 * points * (gathered + writes.block + prod(op.weight.shape[2:]))
        lower = partial(_lower, axes, tilings, reads)
        for schedule, multiply, strips, total in _schedules(node, work, count, points, batch):
            yield Form(
                method._replace(schedule=schedule),
                reads,
                writes,
                total,
                partial(lower, multiply, strips),
                rounding,
                stored,
            )


def _schedules(
    node: Node, work: Work, tiles: int, points: int, batch: int
) -> Iterator[tuple[Schedule, Multiply, int, Work]]:
    """Those that suit this many tiles, each with its number of strips and its whole work."""
    channels, filters = node.inputs[0].shape[0], node.shape[0]
    if tiles * batch >= filters / 8:
        yield None, tiles_first, 1, work.plus(Work(weights=2 * work.weights))
    if tiles * batch <= filters:
        idle = ceil_div(tiles * batch, _COLUMNS) * _COLUMNS / batch - tiles
        transposing = Work(idle * work.weights, node.size + tiles * points * channels / 2)
        yield "weights first", weights_first, 1, work.plus(transposing)
        reordering = Work(values=points * tiles * (channels + filters), nodes=2)
        yield "grouped", grouped, 1, work.plus(reordering)
    strip_bytes = max(_STRIP_BYTES, 4 * int(work.weights))
    strips = min(4 * batch * tiles * points * max(channels, filters) // strip_bytes, tiles)
    if strips > 2:
        values = work.values * _IN_CACHE + node.size
        total = Work(work.macs, values, work.nodes * strips, 3 * work.weights * strips)
        yield "in strips", tiles_first, strips, total


def _algorithms(kernel: tuple[int, ...]) -> Iterator[tuple[Method, list[Transforms], int]]:
    """Each with its matrices for each axis, and the number of points that rounding grows with."""
    tiles = {
        tuple(size if taps > 1 else 1 for size, taps in zip(tile, kernel, strict=True))
        for tile in _TILES[len(kernel)]
    }
    for tile in sorted(tiles):
        axes = list(map(Winograd, tile, kernel))
        if max(tile) > 1 and all(each.is_stable for each in axes):
            points = prod(each.products for each in axes)
            yield Method("Winograd", tile), [each.transforms for each in axes], points
    if len(kernel) == 1 and kernel[0] in _LONG_KERNELS:
        for size in (each * (kernel[0] - 1) for each in _OVERLAPS):
            yield Method("Fourier", (size,)), [fourier(size, kernel[0])], 1


def _lower(
    axes: list[Transforms],
    tilings: list[TileAxis],
    reads: Rows,
    multiply: Multiply,
    strips: int,
    given: NodeToLower,
) -> str:
    emit, node, inputs, weights = given
    op, sizes, outputs = convolution_of(node), node.inputs[0].shape[1:], node.shape[1:]
    filters, writes = MixedFilters(emit, node, weights), tiled(tilings, outputs)
    into = reduce(np.kron, [each.into for each in axes])
    # One more place in each tile, always zero, provides the rows of zeros.
    out_of = np.pad(reduce(np.kron, [each.out_of for each in axes]), [(0, 1), (0, 0)])
    matrices = Matrices(filters, [each.taps for each in axes], out_of)
    wanted = [
        [tiling.origins(output), Level(-window.before, each.into.shape[1], window.dilation)]
        for each, window, tiling, output in zip(axes, op.windows, tilings, outputs, strict=True)
    ]
    index = reads.locate(emit, sizes, wanted)

    def strip(number: int) -> str:
        start, stop = (writes.blocks * each // strips for each in (number, number + 1))
        x = emit("Gather", inputs[0], emit("Slice", index, [start], [stop]), axis=1)
        x = multiply(emit, emit("MatMul", into, x), matrices)
        return writes._replace(blocks=stop - start).biased(
            emit, x, filters.channels[0], filters.bias
        )

    return emit("Concat", *map(strip, range(strips)), axis=1) if strips > 1 else strip(0)
