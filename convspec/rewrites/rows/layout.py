"""A tensor as [rows, batch, channels], in the order in which Winograd's tiles leave it.

Rows go by place within the tile first, then by tile. After them comes a row of zeros, so that one
Gather can undo this order, pad and cut the next tiles, all at once.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from convspec.arithmetic.formula import ceil_div
from convspec.backends.arrays import Array
from convspec.backends.onnx.emitter import Emitter


class Tiling(NamedTuple):
    """One axis. A tile has `size` positions, `spacing` apart."""

    size: int = 1
    spacing: int = 1

    def origins(self, length: int) -> Array:
        """Where each tile starts."""
        starts = np.arange(length)
        return np.flatnonzero(starts // self.spacing % self.size == 0)

    def count(self, length: int) -> int:
        blocks = ceil_div(length, self.size * self.spacing) - 1
        return blocks * self.spacing + min(length - blocks * self.size * self.spacing, self.spacing)


class Rows(NamedTuple):
    tilings: tuple[Tiling, ...]
    #: Sets it apart from a layout of phases when the two are compared as tuples.
    family: str = "rows"

    @classmethod
    def in_order(cls, rank: int) -> "Rows":
        return cls((Tiling(),) * rank)

    @property
    def is_tiled(self) -> bool:
        return any(tiling.size > 1 for tiling in self.tilings)

    def tiles(self, sizes: Sequence[int]) -> int:
        return prod(map(Tiling.count, self.tilings, sizes))

    def zero_row(self, sizes: Sequence[int]) -> int:
        return self.tiles(sizes) * prod(tiling.size for tiling in self.tilings)

    def positions(self, sizes: Sequence[int]) -> list[Array]:
        """For each axis, the position that each [place, tile] holds."""
        return [
            np.arange(tiling.size)[:, None] * tiling.spacing + tiling.origins(size)
            for tiling, size in zip(self.tilings, sizes, strict=True)
        ]

    def gather(
        self,
        emit: Emitter,
        x: str,
        sizes: Sequence[int],
        wanted: Sequence[Array],
        zeros: int = 0,
        by_tile: bool = False,
    ) -> str:
        """The rows at `wanted`, which is [place, tile] for each axis: in this family's order, or
        with `by_tile` a whole tile at a time. Positions out of range read zeros, and `zeros` more
        rows of them follow. The index is a sum over the axes, which the runtime folds, so that the
        file holds only the short parts."""
        rank, zero = len(sizes), self.zero_row(sizes)
        tile_step, place_step, index = 1, self.tiles(sizes), None
        for axis in reversed(range(rank)):
            tiling, positions = self.tilings[axis], wanted[axis]
            block, remainder = np.divmod(positions, tiling.spacing)
            tile, place = np.divmod(block, tiling.size)
            rows = place * place_step + (tile * tiling.spacing + remainder) * tile_step
            shape = [1] * 2 * rank
            shape[axis], shape[rank + axis] = positions.shape
            part = (
                np.where((positions >= 0) & (positions < sizes[axis]), rows, zero)
                .astype(np.int32)
                .reshape(shape)
            )
            index = emit("Add", index, part) if index else emit.constant(part)
            tile_step, place_step = tile_step * tiling.count(sizes[axis]), place_step * tiling.size
        index = emit("Min", index, np.int32(zero))
        if by_tile:
            index = emit.transpose(index, *range(rank, 2 * rank), *range(rank))
        index = emit.reshape(index, -1)
        return emit("Gather", x, emit("Pad", index, [0, zeros], np.int32(zero)) if zeros else index)
