"""A size that knows both its value and how it follows the input's axes."""

from collections.abc import Iterable
from typing import NamedTuple

from convspec.arithmetic.formula import Axis, Formula

#: Sums of sums could otherwise double in length at every layer.
_LONGEST_SUM = 16


class Size:
    """`value` is the size at the declared input. Each formula says how it changes with one input
    axis while the others stay as declared.

    What no one formula can say, such as the square of an axis, has several for that axis: one for
    each part, with the other parts as declared.
    """

    __slots__ = ("formulas", "value")

    def __init__(self, value: int, formulas: tuple[Formula, ...] = ()) -> None:
        self.value = value
        self.formulas = formulas

    @property
    def dynamic(self) -> bool:
        return any(formula.axis.dynamic for formula in self.formulas)

    def along(self, axis: Axis) -> list[Formula]:
        return [formula for formula in self.formulas if formula.axis == axis]

    def __add__(self, other: "Size | int") -> "Size":
        if isinstance(other, Size):
            total = self.value + other.value
            return Size(total, _summed(self + other.value, other + self.value))
        if other == 0:
            return self
        return Size(self.value + other, tuple([each.plus(other) for each in self.formulas]))

    def __sub__(self, amount: int) -> "Size":
        return self + -amount

    def __mul__(self, other: "Size | int") -> "Size":
        if isinstance(other, Size):
            # A size that has already failed may be below 1, and formulas must not decrease.
            formulas = (self * max(other.value, 1)).formulas + (other * max(self.value, 1)).formulas
            return Size(self.value * other.value, _distinct(formulas))
        if other == 1:
            return self
        return Size(self.value * other, tuple([each.times(other) for each in self.formulas]))

    def __floordiv__(self, divisor: int) -> "Size":
        if divisor == 1:
            return self
        return Size(self.value // divisor, tuple([each.over(divisor) for each in self.formulas]))

    def __repr__(self) -> str:
        return f"Size({self.value}, {[str(formula) for formula in self.formulas]})"


class Condition(NamedTuple):
    """low <= left - right <= high, or else, with `broadcasts`, right == 1.

    `keeps_shape` marks a size that is held at its declared value, because weights depend on it.
    """

    left: Size
    right: Size
    low: int
    high: int | None
    broadcasts: bool = False
    keeps_shape: bool = False

    @property
    def holds(self) -> bool:
        gap = self.left.value - self.right.value
        within = self.low <= gap and (self.high is None or gap <= self.high)
        return within or (self.broadcasts and self.right.value == 1)


def product(sizes: Iterable[Size]) -> Size:
    total = Size(1)
    for size in sizes:
        total = total * size
    return total


def _summed(left: Size, right: Size) -> tuple[Formula, ...]:
    """One formula for each axis, where it can be. Each side has the whole sum as its value."""
    summed: list[Formula] = []
    for axis in dict.fromkeys(each.axis for each in left.formulas + right.formulas):
        ours, theirs = left.along(axis), right.along(axis)
        if len(ours) == len(theirs) == 1 and ours[0].length + theirs[0].length <= _LONGEST_SUM:
            summed.append(ours[0].added_to(theirs[0]).plus(-left.value))
        else:
            summed += ours + theirs
    return _distinct(tuple(summed))


def _distinct(formulas: tuple[Formula, ...]) -> tuple[Formula, ...]:
    """At most two formulas for each way of changing, so that a long chain of joins stays small."""
    alike: dict[object, list[Formula]] = {}
    for each in formulas:
        alike.setdefault((each.axis, each.divisions, each.terms), []).append(each)
    return tuple(each for group in alike.values() for each in group[:2])
