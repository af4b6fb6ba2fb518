"""How a tensor is split into phases.

With q phases along an axis, position p is at index p // q of phase p % q, and each phase is a
tensor of its own. Reading every q-th row is then free, and so is writing it. Every part has two
spatial axes: a 1-D tensor gains one of size 1, and a volume has a phase for each depth.
"""

from math import lcm, prod
from typing import NamedTuple, TypeAlias

from convspec.arithmetic.formula import ceil_div

MOST_PHASES = 8
MOST_PARTS = 512


class Split(NamedTuple):
    """One axis. After nearest upsampling, `copies` neighbouring phases are one stored part."""

    phases: int = 1
    copies: int = 1

    @property
    def parts(self) -> int:
        return self.phases // self.copies

    def length(self, part: int, size: int) -> int:
        return ceil_div(size - part * self.copies, self.phases)


#: None is the tensor as the graph has it.
Phases: TypeAlias = tuple[Split, ...] | None


def whole(sizes: tuple[int, ...]) -> tuple[Split, ...]:
    """The layout with the fewest parts."""
    return tuple(Split(size if is_unrolled(sizes, axis) else 1) for axis, size in enumerate(sizes))


def is_unrolled(sizes: tuple[int, ...], axis: int) -> bool:
    return len(sizes) == 3 and axis == 0


def canonical(splits: tuple[Split, ...]) -> Phases:
    """An image in one part is just the image."""
    return None if splits == (Split(), Split()) else splits


def finest(layouts: list[tuple[Split, ...]]) -> tuple[Split, ...]:
    """The coarsest layout that each of these can be refined to."""
    return tuple(
        Split(lcm(*(split.phases for split in axis))) for axis in zip(*layouts, strict=True)
    )


def is_usable(splits: tuple[Split, ...], sizes: tuple[int, ...]) -> bool:
    """No part is empty, and there are not too many."""
    return count_parts(splits) <= MOST_PARTS and all(
        split.phases <= (size if is_unrolled(sizes, axis) else min(size, MOST_PHASES))
        for axis, (split, size) in enumerate(zip(splits, sizes, strict=True))
    )


def count_parts(layout: Phases) -> int:
    return prod(split.parts for split in layout or ())
