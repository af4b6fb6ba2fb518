"""Where a source lies in a network's input.

The same arithmetic runs on integers, and on the sizes inside a `--pipeline` model. So a condition
on a source's size is a factor of 0 or 1, and nothing that is negative is divided.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from math import floor
from typing import Any, NamedTuple, TypeAlias

from convspec.arithmetic.sizeset import SizeSet
from convspec.language.media import Fit

#: An `int`, or a `Term` of an ONNX model.
SymInt: TypeAlias = Any
#: Larger than any size that works.
NO_SIZE = 2**40


class Placement(NamedTuple):
    """Along one axis, `source` cells are resized to `scaled`, and start at `offset` in an input of
    `size` cells. The offset of a crop is negative."""

    source: SymInt
    scaled: SymInt
    offset: SymInt
    size: SymInt

    @classmethod
    def whole(cls, size: SymInt) -> "Placement":
        return cls(size, size, 0, size)

    @property
    def start(self) -> SymInt:
        """The first cell of the input that holds the source."""
        return greatest(self.offset, 0)

    @property
    def stop(self) -> SymInt:
        return least(self.scaled + self.offset, self.size)


def place(
    fit: Fit,
    source: Sequence[SymInt],
    axes: Sequence[int | str],
    sizes: Mapping[str, SizeSet],
    crop_fraction: float = 1,
) -> list[Placement]:
    """`axes` has each fixed size, or the name of a dynamic axis. A dynamic axis is scaled as the
    fixed ones are, and is then padded to the next of its `sizes`."""
    fixed = [(own, axis) for own, axis in zip(source, axes, strict=True) if isinstance(axis, int)]
    placements = []
    for own, axis in zip(source, axes, strict=True):
        scaled, offset = own, 0
        if fit == "stretch" and isinstance(axis, int):
            scaled = axis
        elif fit == "crop" and fixed:
            # As timm: the shorter side takes the size, and the longer one rounds down.
            covering = (own * floor(size / crop_fraction) // length for length, size in fixed)
            scaled = greatest(reduce(greatest, covering), 1)
            offset = 0 - _rounded(scaled - axis, 2) if isinstance(axis, int) else 0
        elif fit in ("letterbox", "stretch") and fixed:
            within = (_rounded(own * size, length) for length, size in fixed)
            scaled = greatest(reduce(least, within), 1)
            offset = (axis - scaled) // 2 if isinstance(axis, int) else 0
        placements.append(Placement(own, scaled, offset, axis))
    return [_sized(each, placements, sizes) for each in placements]


def _sized(own: Placement, axes: Sequence[Placement], sizes: Mapping[str, SizeSet]) -> Placement:
    if isinstance(own.size, int):
        return own
    # Axes with one name have one size.
    needed = reduce(greatest, (each.scaled for each in axes if each.size == own.size))
    return own._replace(size=next_size(needed, sizes[own.size]) if own.size in sizes else needed)


def next_size(size: SymInt, valid: SizeSet) -> SymInt:
    """The smallest valid size that is no smaller, or else `NO_SIZE` or more."""
    candidates = []
    for start, stop in valid.head:
        is_past = least(greatest(size - (stop - 1), 0), 1)
        candidates.append(greatest(size, start) + is_past * NO_SIZE)
    for start, stop in valid.cycle:
        turns = (greatest(size - (stop - 1), 0) + (valid.period - 1)) // valid.period
        candidates.append(greatest(size, turns * valid.period + start))
    return reduce(least, candidates) if candidates else NO_SIZE


def least(left: SymInt, right: SymInt) -> SymInt:
    if isinstance(left, int):
        return min(left, right) if isinstance(right, int) else right.at_most(left)
    return left.at_most(right)


def greatest(left: SymInt, right: SymInt) -> SymInt:
    if isinstance(left, int):
        return max(left, right) if isinstance(right, int) else right.at_least(left)
    return left.at_least(right)


def _rounded(numerator: SymInt, denominator: SymInt) -> SymInt:
    """As Python's `round`, which torchvision and Ultralytics use: a half goes to the even side."""
    raised, divisor = numerator * 2 + denominator, denominator * 2
    is_half = 1 - least(raised % divisor, 1)
    rounded_up = raised // divisor
    return rounded_up - is_half * (rounded_up % 2)
