"""Which input cells each position of a tensor depends on, along one axis."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise
from math import gcd, lcm
from typing import NamedTuple

from convspec.arithmetic.window import Window, adaptive_window

Extent = tuple[int, int] | None  # the first and last input cell; None where there is none


class Reading(NamedTuple):
    """What an op reads: `cells(i)` for output i, and `step` cells further on for i + `period`."""

    period: int
    step: int
    cells: Callable[[int], range]


class Reach(NamedTuple):
    """The extents of one period of positions. Each position is `stride` input cells further on.

    The axis is taken as endless, so nothing is clipped at the border.
    """

    extents: tuple[Extent, ...] = ((0, 0),)
    stride: Fraction = Fraction(1)

    def field(self, size: int) -> int:
        """The receptive field of a tensor of this size: its largest extent."""
        return max((each[1] - each[0] + 1 for each in self.extents[:size] if each), default=0)

    def through(self, reading: Reading, size: int, most: int) -> "Reach | None":
        """The reach of an op's output, or None if it takes more than `most` positions to hold."""
        own = len(self.extents)
        period = _capped(reading.period * own // gcd(own, reading.step), size, most)
        if period is None:
            return None
        at, ordered, extents = self._lookup(), self._ordered(), []
        for position in range(period):
            cells: Sequence[int] = reading.cells(position)
            # Cells a whole period apart differ only by a shift, so the middle ones cannot matter.
            ends = 1 if ordered else own
            if len(cells) > 2 * ends:
                cells = [*cells[:ends], *cells[-ends:]]
            extents.append(_hull([at(cell) for cell in cells]))
        return Reach(tuple(extents), self.stride * reading.step / reading.period)

    def joined(self, other: "Reach", size: int, most: int) -> "Reach | None":
        if self == other:
            return self
        aligned = self.stride == other.stride
        period = _capped(
            lcm(len(self.extents), len(other.extents)) if aligned else size, size, most
        )
        if period is None:
            return None
        ours, theirs = self._lookup(), other._lookup()
        extents = tuple(_hull([ours(each), theirs(each)]) for each in range(period))
        return Reach(extents, self.stride or other.stride)

    def _lookup(self) -> Callable[[int], Extent]:
        period = len(self.extents)
        advance = self.stride.numerator * period // self.stride.denominator

        def at(position: int) -> Extent:
            turns, phase = divmod(position, period)
            extent = self.extents[phase]
            return extent and (extent[0] + turns * advance, extent[1] + turns * advance)

        return at

    def _ordered(self) -> bool:
        extents = [*self.extents, self._lookup()(len(self.extents))]
        return all(
            before and after and before[0] <= after[0] and before[1] <= after[1]
            for before, after in pairwise(extents)
        )


def sliding(window: Window) -> Reading:
    return Reading(1, window.stride, window.taps)


def transposed(window: Window) -> Reading:
    """Output i reads the inputs whose windows have a tap on it."""
    common = gcd(window.stride, window.dilation)
    stride, dilation = window.stride // common, window.dilation // common
    inverse = pow(dilation, -1, stride)

    def cells(position: int) -> range:
        place, remainder = divmod(position + window.before, common)
        taps = range(0 if remainder else window.kernel)[place * inverse % stride :: stride]
        if not taps:
            return range(0)
        first, last = ((place - tap * dilation) // stride for tap in (taps[-1], taps[0]))
        return range(first, last + 1, dilation)

    return Reading(window.stride, 1, cells)


def adaptive(size: int, output: int) -> Reading:
    common = gcd(size, output)
    return Reading(output // common, size // common, lambda at: adaptive_window(at, size, output))


def resampling(ratio: Fraction, offset: Fraction, taps: int) -> Reading:
    """Output i lies at i * ratio + offset, and reads `taps` cells around it, or the one below."""
    unit = ratio.denominator * offset.denominator
    slope, start = int(ratio * unit), int(offset * unit)

    def cells(position: int) -> range:
        below, remainder = divmod(position * slope + start, unit)
        if taps == 1 or not remainder:
            return range(below, below + 1)
        return range(below + 1 - taps // 2, below + 1 + taps // 2)

    return Reading(ratio.denominator, ratio.numerator, cells)


def _capped(period: int, size: int, most: int) -> int | None:
    return next((each for each in (period, size) if each <= most), None)


def _hull(extents: list[Extent]) -> Extent:
    known = [each for each in extents if each]
    return (min(known)[0], max([last for _, last in known])) if known else None
