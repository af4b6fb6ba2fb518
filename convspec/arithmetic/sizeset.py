"""Sets of input sizes. Every one is periodic from some size on, so it is held exactly."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice
from math import gcd, lcm
from typing import NamedTuple

Run = tuple[int, int]  # the sizes from start up to, but not including, stop


class TooIntricateError(Exception):
    """The set has more pieces than the caller allowed."""


class SizeSet(NamedTuple):
    """The `head` runs lie below `start`. The `cycle` runs lie in the `period` sizes from `start`,
    and repeat for ever. Build one with `of`, which finds the shortest description."""

    head: tuple[Run, ...]
    start: int
    period: int
    cycle: tuple[Run, ...]

    @classmethod
    def between(cls, start: int, stop: int | None = None) -> "SizeSet":
        start = max(start, 1)
        if stop is None:
            return cls((), start, 1, ((start, start + 1),))
        return cls(((start, stop),), stop, 1, ()) if start < stop else cls((), 1, 1, ())

    @classmethod
    def of(cls, runs: Iterable[Run], start: int, period: int, most: int) -> "SizeSet":
        """The set that has these sorted runs below start + period, and repeats from `start`."""
        listed = list(islice(runs, most + 1))
        if len(listed) > most:
            raise TooIntricateError
        joined = _joined(listed)
        rough = cls(_clip(joined, 1, start), start, period, _clip(joined, start, start + period))
        return rough._with_shortest_period()._with_earliest_start()

    @property
    def empty(self) -> bool:
        return not self.head and not self.cycle

    @property
    def gapless(self) -> bool:
        """Whether every size from `start` on is in the set."""
        return self.cycle == ((self.start, self.start + self.period),)

    def has(self, size: int) -> bool:
        return any(self.runs(size, size + 1))

    def runs(self, low: int, high: int) -> Iterator[Run]:
        """The set's runs within [low, high), in order. Neighbours may touch."""
        yield from _clip(self.head, low, high)
        low = max(low, self.start)
        if low >= high or not self.cycle:
            return
        if self.gapless:
            yield low, high
            return
        first = (low - self.start) // self.period * self.period
        for shift in range(first, high - self.start, self.period):
            for start, stop in _clip(self.cycle, low - shift, high - shift):
                yield start + shift, stop + shift

    def up_to(self, largest: int) -> Iterator[int]:
        for start, stop in self.runs(1, largest + 1):
            yield from range(start, stop)

    def nearest(self, size: int) -> list[int]:
        """The closest member below `size` and the closest above it, where they exist."""
        floor = size - self.period if self.cycle and size - self.period >= self.start else 1
        below = [stop - 1 for _, stop in self.runs(floor, size)][-1:]
        later = self.runs(size + 1, max(size + 1, self.start) + self.period)
        return below + [start for start, _ in islice(later, 1)]

    def intersection(self, other: "SizeSet", most: int) -> "SizeSet":
        start, period = max(self.start, other.start), lcm(self.period, other.period)
        end = start + period
        sparse, dense = sorted((self, other), key=lambda sizes: sizes._count_runs(end))
        if sparse._count_runs(end) > most:
            raise TooIntricateError
        runs = (run for low, high in sparse.runs(1, end) for run in dense.runs(low, high))
        return SizeSet.of(runs, start, period, most)

    def complement(self, most: int) -> "SizeSet":
        end = self.start + self.period
        edges = [1, *(edge for run in self.runs(1, end) for edge in run), end]
        return SizeSet.of(zip(edges[::2], edges[1::2], strict=True), self.start, self.period, most)

    def union(self, other: "SizeSet", most: int) -> "SizeSet":
        return self.complement(most).intersection(other.complement(most), most).complement(most)

    def _count_runs(self, end: int) -> int:
        repeats = 1 if self.gapless else (end - self.start) // self.period + 1
        return len(self.head) + repeats * len(self.cycle)

    def _with_shortest_period(self) -> "SizeSet":
        if self.gapless or not self.cycle:
            return self._replace(period=1, cycle=_clip(self.cycle, 1, self.start + 1))
        end = self.start + self.period
        wraps = self.cycle[0][0] == self.start and self.cycle[-1][1] == end
        common = gcd(len(self.cycle) - wraps, self.period)
        for parts in range(common, 1, -1):
            if common % parts == 0:
                period = self.period // parts
                shorter = self._replace(
                    period=period, cycle=_clip(self.cycle, 1, self.start + period)
                )
                if _joined(shorter.runs(self.start, end)) == self.cycle:
                    return shorter
        return self

    def _with_earliest_start(self) -> "SizeSet":
        """Move `start` back to the first member from which the cycle already holds."""
        start = self.head[-1][1] if self.head else 1
        if not self.cycle:
            return self._replace(start=start)
        # The cycle holds at n exactly when n and n + period agree.
        here = _joined(self.runs(1, self.start))
        later = _joined(self.runs(1 + self.period, self.start + self.period))
        edges = {edge for run in here for edge in run}
        edges ^= {edge - self.period for run in later for edge in run}
        start = max(edges, default=1)
        start = next(self.runs(start, max(start, self.start) + self.period))[0]
        cycle = _joined(self.runs(start, start + self.period))
        return SizeSet(_joined(self.runs(1, start)), start, self.period, cycle)


def _clip(runs: tuple[Run, ...], low: int, high: int) -> tuple[Run, ...]:
    if low >= high:
        return ()
    first = bisect_left(runs, low + 1, key=lambda run: run[1])
    last = bisect_left(runs, high, key=lambda run: run[0])
    return tuple((max(start, low), min(stop, high)) for start, stop in runs[first:last])


def _joined(runs: Iterable[Run]) -> tuple[Run, ...]:
    joined: list[Run] = []
    for start, stop in runs:
        if start >= stop:
            continue
        if joined and joined[-1][1] == start:
            start = joined.pop()[0]
        joined.append((start, stop))
    return tuple(joined)
