"""Cutting one axis of an input into tiles."""

from typing import NamedTuple

from convspec.analysis.tiling import Overlap
from convspec.arithmetic.formula import ceil_div
from convspec.arithmetic.sizeset import SizeSet


class Cut(NamedTuple):
    """Tiles of one `size`, by their `starts`."""

    size: int
    starts: tuple[int, ...] = (0,)


def smallest_tile(whole: int, overlap: Overlap, valid: SizeSet) -> int:
    """The shortest tile that gives exact values of its own, or else the whole."""
    size = overlap.before + overlap.after + overlap.align
    sizes = range(size + (whole - size) % overlap.align, whole, overlap.align)
    return next((each for each in sizes if valid.has(each)), whole)


def exact_cut(whole: int, most: int, overlap: Overlap, valid: SizeSet) -> Cut:
    """As few tiles as can be, and then as small. `most` is at least the `smallest_tile`."""
    if whole <= most:
        return Cut(whole)
    shared, align = overlap.before + overlap.after, overlap.align
    largest = next(
        each for each in range(most - (most - whole) % align, 0, -align) if valid.has(each)
    )
    count = len(spread(whole, largest, (largest - shared) // align * align).starts)
    for size in range(whole - (whole - ceil_div(whole, count)) // align * align, largest, align):
        step = (size - shared) // align * align
        if step > 0 and size + (count - 1) * step >= whole and valid.has(size):
            return spread(whole, size, step)
    return spread(whole, largest, (largest - shared) // align * align)


def spread(whole: int, size: int, step: int) -> Cut:
    """Tiles `step` apart, but for the last, which ends where the whole does."""
    return Cut(size, (*range(0, whole - size, step), whole - size))
