"""One sample's input. It is read a region at a time, so that a large one is never whole."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from convspec.support.arrays import Array

#: The cells to read along each spatial axis.
Region: TypeAlias = Sequence[slice]


class Canvas(NamedTuple):
    """`cells` reads within `extent`. From there up to `size` is padding: the last row and column
    again, or zeros."""

    channels: tuple[int, ...]
    extent: tuple[int, ...]
    size: tuple[int, ...]
    cells: Callable[[Region], Array]
    padding: Literal["edge", "constant"] = "edge"

    @classmethod
    def of(cls, array: Array, axes: int) -> "Canvas":
        """An array whose last `axes` are spatial."""
        channels, size = array.shape[: array.ndim - axes], array.shape[array.ndim - axes :]
        return cls(channels, size, size, lambda region: array[_last_axes(region)])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.channels + self.size

    def read(self, region: Region | None = None) -> Array:
        region = region or [slice(0, size) for size in self.size]
        inside = [
            slice(min(each.start, extent - 1), min(each.stop, extent))
            for each, extent in zip(region, self.extent, strict=True)
        ]
        array = self.cells(inside)
        if inside == list(region):
            return array
        amounts, kept = [(0, 0) for _ in self.channels], []
        for wanted, had in zip(region, inside, strict=True):
            amounts.append((0, wanted.stop - had.stop))
            # A region that is all padding was read from the last cell before it.
            kept.append(slice(wanted.start - had.start, None))
        return np.asarray(np.pad(array, amounts, self.padding)[_last_axes(kept)])


def _last_axes(region: Region) -> Any:
    return (..., *region)
