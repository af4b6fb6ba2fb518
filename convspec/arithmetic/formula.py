"""A tensor's size along one axis, as an exact function of one input axis."""

from fractions import Fraction
from math import gcd, prod
from typing import NamedTuple

#: The usual names of the spatial axes, by their number.
AXIS_NAMES = {1: "L", 2: "HW", 3: "DHW"}


class Axis(NamedTuple):
    """A spatial axis of the network's input."""

    name: str
    size: int
    dynamic: bool


class Division(NamedTuple):
    """The step x -> (factor * x + shift) // divisor."""

    factor: int
    shift: int
    divisor: int


class Formula(NamedTuple):
    """scale * (the divisions, applied in turn to the axis's size) + offset.

    It never decreases. Divisions are merged wherever that is exact, so a network whose strides
    divide one another has at most one, however deep it is.
    """

    axis: Axis
    divisions: tuple[Division, ...] = ()
    scale: int = 1
    offset: int = 0

    def at(self, size: int) -> int:
        for factor, shift, divisor in self.divisions:
            size = (factor * size + shift) // divisor
        return self.scale * size + self.offset

    def first_reaching(self, value: int) -> int:
        """The smallest axis size at which the formula gives `value` or more."""
        needed = ceil_div(value - self.offset, self.scale)
        for factor, shift, divisor in reversed(self.divisions):
            needed = ceil_div(needed * divisor - shift, factor)
        return needed

    def plus(self, amount: int) -> "Formula":
        return Formula(self.axis, self.divisions, self.scale, self.offset + amount)

    def times(self, factor: int) -> "Formula":
        return Formula(self.axis, self.divisions, self.scale * factor, self.offset * factor)

    def over(self, divisor: int) -> "Formula":
        common = gcd(self.scale, divisor)
        factor, shift, divisor = self.scale // common, self.offset // common, divisor // common
        if divisor == 1:
            return Formula(self.axis, self.divisions, factor, shift)
        offset, shift = divmod(shift, divisor)
        if factor == 1 and self.divisions:
            *earlier, last = self.divisions
            merged = Division(
                last.factor, last.shift + shift * last.divisor, last.divisor * divisor
            )
            return Formula(self.axis, (*earlier, merged), 1, offset)
        return Formula(self.axis, (*self.divisions, Division(factor, shift, divisor)), 1, offset)

    @property
    def period(self) -> int:
        """Adding this to the axis's size always adds the same amount to the result."""
        return prod(step.divisor for step in self.divisions)

    @property
    def slope(self) -> Fraction:
        return Fraction(self.scale * prod(step.factor for step in self.divisions), self.period)

    @property
    def intercepts(self) -> tuple[Fraction, Fraction]:
        """Bounds on the result minus slope * size."""
        low = high = Fraction(0)
        for factor, shift, divisor in self.divisions:
            low = (factor * low + shift - divisor + 1) / divisor
            high = (factor * high + shift) / divisor
        return self.scale * low + self.offset, self.scale * high + self.offset

    def __str__(self) -> str:
        text = self.axis.name
        for factor, shift, divisor in self.divisions:
            inner = _linear(factor, text, shift)
            text = f"({inner}) // {divisor}" if " " in inner else f"{inner} // {divisor}"
        return _linear(self.scale, text, self.offset)


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def _linear(factor: int, term: str, shift: int) -> str:
    if factor != 1:
        term = f"{factor} * ({term})" if " " in term else f"{factor} * {term}"
    return f"{term} {'+' if shift > 0 else '-'} {abs(shift)}" if shift else term
