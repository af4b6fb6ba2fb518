"""A tensor as [batch, rows, channels], in the order in which the layer before left it.

The rows come in blocks, such as Winograd's tiles, and the last row of each block is zero. So one
Gather can undo the order, pad, and cut the next tiles, all at once. Its indices are nodes on short
constants, which a runtime folds when it loads the model.
"""

from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from convspec.arithmetic.formula import ceil_div
from convspec.backends.onnx.emitter import Emitter

_LEAST_BLOCK = 32
_MOST_STORED = 64


class Level(NamedTuple):
    """`length` values, `step` apart, and a further `jump` apart after every `run` of them."""

    start: int
    length: int
    step: int = 1
    run: int = 1
    jump: int = 0

    def values(self, emit: Emitter, shape: list[int]) -> str:
        """Long ones are computed, so that the file does not grow with the input."""
        if self.length <= _MOST_STORED and not self.jump:
            stored = self.start + self.step * np.arange(self.length, dtype=np.int32)
            return emit.constant(stored.reshape(shape))
        start, length, step, run, jump = map(np.int32, self)
        places = emit.reshape(emit("Range", np.int32(0), length, np.int32(1)), *shape)
        values = emit("Add", emit("Mul", places, step), start)
        return emit("Add", values, emit("Mul", emit("Div", places, run), jump)) if jump else values


#: Positions along one axis: every sum of one value from each level, the first varying slowest.
Levels = Sequence[Level]


class TileAxis(NamedTuple):
    """One axis. A tile has `size` positions, `spacing` apart."""

    size: int
    spacing: int = 1

    def origins(self, length: int) -> Level:
        """Where each tile starts."""
        if self.spacing == 1:
            return Level(0, self.count(length), self.size)
        return Level(0, self.count(length), 1, self.spacing, (self.size - 1) * self.spacing)

    def count(self, length: int) -> int:
        runs = ceil_div(length, self.size * self.spacing) - 1
        return runs * self.spacing + min(length - runs * self.size * self.spacing, self.spacing)


class Digit(NamedTuple):
    """One digit of a position, in mixed radix, and how many rows apart its values lie."""

    radix: int
    step: int


class Rows(NamedTuple):
    """An order of rows: `blocks` blocks of `block` rows each. To find a position's row, write it in
    each axis's digits, and sum each digit times its step."""

    axes: tuple[tuple[Digit, ...], ...]
    block: int
    blocks: int

    @property
    def length(self) -> int:
        return self.block * self.blocks

    def locate(self, emit: Emitter, sizes: Sequence[int], wanted: Sequence[Levels]) -> str:
        """The rows at these positions, with a dimension for each level. Out of range is zero."""
        rank, zero, parts = len(sizes), np.int32(self.length - 1), []
        for axis, (digits, size, levels) in enumerate(zip(self.axes, sizes, wanted, strict=True)):
            table = _sums(emit, [Level(0, *digit) for digit in digits], 1, 0)
            table = emit("Pad", emit("Slice", emit.reshape(table, -1), [0], [size]), [0, 1], zero)
            # Both -1 and `size` index that last entry.
            positions = emit("Clip", _sums(emit, levels, rank, axis), np.int32(-1), np.int32(size))
            parts.append(emit("Gather", table, positions))
        index = emit("Min", reduce(partial(emit, "Add"), parts), zero)
        return emit.reshape(
            index, *(prod(each.length for each in level) for level in zip(*wanted, strict=True))
        )

    def biased(self, emit: Emitter, x: str, channels: int, bias: str | None) -> str:
        """Reshapes values that are in this order to rows, and adds the bias to all but the rows
        of zeros."""
        if bias:
            block = emit("Pad", emit("Expand", bias, [self.block - 1, 1]), [0, 0, 1, 0])
            x = emit("Add", emit.reshape(x, -1, self.block, channels), block)
        return emit.reshape(x, -1, self.length, channels)


def tiled(tilings: Sequence[TileAxis], sizes: Sequence[int]) -> Rows:
    """A block for each tile."""
    places, counts = [each.size for each in tilings], list(map(TileAxis.count, tilings, sizes))
    block, axes = prod(places) + 1, []
    for axis, (size, spacing) in enumerate(tilings):
        step = block * prod(counts[axis + 1 :])
        digits = [
            Digit(ceil_div(counts[axis], spacing), step * spacing),
            Digit(size, prod(places[axis + 1 :])),
        ]
        if spacing > 1:
            digits.append(Digit(spacing, step))
        axes.append(tuple(digits))
    return Rows(tuple(axes), block, prod(counts))


@lru_cache(maxsize=1024)
def bands(sizes: tuple[int, ...]) -> tuple[TileAxis, ...]:
    """Tiles that keep the positions in their plain order, with few rows of zeros between them."""
    first, *others = sizes
    least = min(ceil_div(_LEAST_BLOCK, prod(others)), first)
    height = next(each for each in range(least, first + 1) if first % each == 0)
    return tuple(map(TileAxis, (height, *others)))


def in_order(sizes: tuple[int, ...]) -> Rows:
    return tiled(bands(sizes), sizes)


def _sums(emit: Emitter, levels: Levels, rank: int, axis: int) -> str:
    """Every sum of one value from each level. The result has `rank` dimensions for each level,
    and varies along the one for `axis`, so that the sums of all axes broadcast together."""
    dimensions = np.eye(len(levels) * rank, dtype=bool)[axis::rank]
    parts = (
        level.values(emit, np.where(along, -1, 1).tolist())
        for level, along in zip(levels, dimensions, strict=True)
    )
    return reduce(partial(emit, "Add"), parts)
