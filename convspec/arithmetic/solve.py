"""From the conditions that a network's layers put on sizes, to the input sizes that meet them."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from math import ceil, lcm

from convspec.arithmetic.formula import Axis, Formula
from convspec.arithmetic.size import Condition, Size
from convspec.arithmetic.sizeset import Run, SizeSet


def valid_sizes(conditions: Iterable[Condition], axis: Axis, most: int) -> SizeSet:
    """The sizes of `axis` that meet every condition, in at most `most` pieces."""
    cases = dict.fromkeys(
        (left, right, condition.low, condition.high, condition.broadcasts)
        for condition in conditions
        for left, right in zip_longest(condition.left.along(axis), condition.right.along(axis))
        for left, right in [(left or condition.left.value, right or condition.right.value)]
    )
    solutions = set()
    for left, right, low, high, broadcasts in cases:
        solution = _gap_within(left, right, low, high, most)
        if broadcasts:
            solution = solution.union(_gap_within(right, 1, 0, 0, most), most)
        solutions.add(solution)
    valid = SizeSet.between(1)
    # Finite and coarse sets go first, so that the running result stays sparse.
    for solution in sorted(solutions, key=lambda sizes: (bool(sizes.cycle), -sizes.period)):
        valid = valid.intersection(solution, most)
    return valid


def _gap_within(
    left: Formula | int, right: Formula | int, low: int, high: int | None, most: int
) -> SizeSet:
    """The sizes at which low <= left - right <= high."""
    if isinstance(left, int):
        if isinstance(right, int):
            holds = Condition(Size(left), Size(right), low, high).holds
            return SizeSet.between(1, None if holds else 1)
        return SizeSet.between(*_preimage(right, None if high is None else left - high, left - low))
    if isinstance(right, int):
        return SizeSet.between(
            *_preimage(left, right + low, None if high is None else right + high)
        )
    start, period = _settling(left, right, low, high)
    return SizeSet.of(_runs(left, right, low, high, start + period), start, period, most)


def _preimage(formula: Formula, low: int | None, high: int | None) -> tuple[int, int | None]:
    """The start and stop of the sizes at which low <= formula <= high."""
    return (
        1 if low is None else formula.first_reaching(low),
        None if high is None else formula.first_reaching(high + 1),
    )


def _settling(left: Formula, right: Formula, low: int, high: int | None) -> tuple[int, int]:
    """A size from which the answer repeats, and its period."""
    drift = abs(left.slope - right.slope)
    if not drift:
        return 1, lcm(left.period, right.period)
    # The gap grows without bound, so past this size the answer no longer changes.
    reach = max(abs(a - b) for a in left.intercepts for b in right.intercepts)
    return ceil((reach + max(abs(low), abs(high or 0))) / drift) + 1, 1


def _runs(left: Formula, right: Formula, low: int, high: int | None, end: int) -> Iterator[Run]:
    """Walk the steps of whichever side changes less often, and invert the other on each."""
    left_is_coarser = left.slope / left.scale < right.slope / right.scale
    coarse = left if left_is_coarser else right
    size = 1
    while size < end:
        value = coarse.at(size)
        step_end = min(coarse.first_reaching(value + 1), end)
        if left_is_coarser:
            start, stop = _preimage(right, None if high is None else value - high, value - low)
        else:
            start, stop = _preimage(left, value + low, None if high is None else value + high)
        yield max(start, size), step_end if stop is None else min(stop, step_end)
        size = step_end
