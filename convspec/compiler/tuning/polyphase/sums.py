"""Linear maps along one axis, as sums of shifted parts. Nothing here knows of ONNX."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

from convspec.compiler.tuning.polyphase.phases import Split, is_unrolled
from convspec.compiler.tuning.work import Work


class Addend(NamedTuple):
    """Index t of the result gets, for each tap, coefficient × source[t × stride + offset]."""

    source: int
    taps: tuple[tuple[int, float], ...] = ((0, 1),)
    stride: int = 1


class Sum(NamedTuple):
    terms: tuple[Addend, ...]
    length: int


class Line(NamedTuple):
    """An axis of a tensor as it is stored. An `unrolled` one has a part for each position."""

    size: int
    split: Split
    unrolled: bool

    @property
    def lengths(self) -> list[int]:
        return [self.split.length(part, self.size) for part in range(self.split.parts)]

    def locate(self, position: int, step: int, length: int) -> tuple[int, int, int] | None:
        """The part, offset and stride that hold `length` positions, `step` apart, from this one.
        None if they are all padding."""
        offset, phase = divmod(position, self.split.phases)
        part, stride = phase // self.split.copies, 1 if self.unrolled else step // self.split.phases
        inside = offset < self.split.length(part, self.size) and offset + (length - 1) * stride >= 0
        return (part, offset, stride) if inside else None

    def weighted(self, cells: Iterable[tuple[int, float]], step: int, length: int) -> Sum:
        """A weighted sum of positions, for `length` places that are `step` apart."""
        taps: dict[tuple[int, int], dict[int, float]] = {}
        for position, coefficient in cells:
            if place := self.locate(position, step, length):
                part, offset, stride = place
                row = taps.setdefault((part, stride), {})
                row[offset] = row.get(offset, 0) + coefficient
        terms = (
            Addend(part, tuple(sorted(tap for tap in row.items() if tap[1])), stride)
            for (part, stride), row in taps.items()
        )
        return Sum(tuple(term for term in terms if term.taps), length)


class Stage:
    """A linear map from parts to parts, as a list of sums. Values are numbered: the input parts
    first, then each sum as it is added. With `owns_inputs`, nothing else reads the inputs."""

    def __init__(self, lengths: list[int], owns_inputs: bool = False) -> None:
        self.inputs = len(lengths)
        self.owns_inputs = owns_inputs
        self.lengths = list(lengths)
        self.sums: list[Sum] = []
        #: The value behind each output part.
        self.results = list(range(self.inputs))

    def add(self, total: Sum) -> int:
        """Terms that are known to be zero are dropped."""
        terms = tuple(term for term in total.terms if not self.is_zero(term.source))
        if len(terms) == 1 and self.is_as_stored(terms[0], total.length):
            return terms[0].source
        self.sums.append(Sum(terms, total.length))
        self.lengths.append(total.length)
        return len(self.lengths) - 1

    def is_zero(self, value: int) -> bool:
        return value >= self.inputs and not self.sums[value - self.inputs].terms

    def is_as_stored(self, term: Addend, length: int) -> bool:
        return term == Addend(term.source) and self.lengths[term.source] == length

    @property
    def result_lengths(self) -> list[int]:
        return [self.lengths[value] for value in self.results if not self.is_zero(value)]

    @cached_property
    def overwritable(self) -> list[list[Addend]]:
        """For each sum of the finished stage, the terms that it may overwrite, newest first: those
        that need no shift or factor, and whose other readers are sure to have run."""
        readers: dict[int, set[int]] = {}
        for value, total in enumerate(self.sums, self.inputs):
            for term in total.terms:
                readers.setdefault(term.source, set()).add(value)
        kept = {*self.results, *(() if self.owns_inputs else range(self.inputs))}
        done: list[set[int]] = [set() for _ in range(self.inputs)]
        spent = []
        for value, (terms, length) in enumerate(self.sums, self.inputs):
            done.append({value}.union(*(done[term.source] for term in terms)))
            stored = (
                term for term in sorted(terms, reverse=True) if self.is_as_stored(term, length)
            )
            spent.append(
                [
                    term
                    for term in stored
                    if term.source not in kept and readers[term.source] <= done[value]
                ]
            )
        return spent

    @cached_property
    def passes(self) -> list[float]:
        """The length of each pass over memory. A stride reads more than it writes."""
        return [
            length * (1 + min(len(term.taps), term.stride)) / 2
            for (terms, length), spent in zip(self.sums, self.overwritable, strict=True)
            for term in terms
            if term not in spent[:1]
        ]


def remapping(
    source: Line, target: Line, scale: int, cells: Callable[[int], Iterable[tuple[int, float]]]
) -> Stage:
    """The map whose output position o is a weighted sum of `cells(o)`, which move on by `scale`
    for each position."""
    stage, step = Stage(source.lengths), target.split.phases * scale
    stage.results = [
        stage.add(source.weighted(cells(part * target.split.copies), step, length))
        for part, length in enumerate(target.lengths)
    ]
    return stage


def lines_of(sizes: tuple[int, ...], splits: tuple[Split, ...]) -> list[Line]:
    return [
        Line(size, split, is_unrolled(sizes, axis))
        for axis, (size, split) in enumerate(zip(sizes, splits, strict=True))
    ]


def work_of_stages(stages: Sequence[Stage], order: Sequence[int], channels: int) -> Work:
    """One stage for each axis, applied in this order."""
    lengths = [stage.lengths[: stage.inputs] for stage in stages]
    work = Work()
    for axis in order:
        others, passes = lengths[:axis] + lengths[axis + 1 :], stages[axis].passes
        values = channels * sum(passes) * prod(map(sum, others))
        work = work.plus(Work(values=values, nodes=len(passes) * prod(map(len, others))))
        lengths[axis] = stages[axis].result_lengths
    return work
