"""A tensor's size along one axis, as an exact function of one input axis."""

from bisect import bisect_left
from collections import Counter
from fractions import Fraction
from functools import lru_cache
from math import ceil, floor, gcd, lcm, prod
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
    divide one another has at most one, however deep it is. With `terms`, the divisions start from
    their sum in place of the axis's size.
    """

    axis: Axis
    divisions: tuple[Division, ...] = ()
    scale: int = 1
    offset: int = 0
    terms: "tuple[Formula, ...]" = ()

    def at(self, size: int) -> int:
        if self.terms:
            size = sum(term.at(size) for term in self.terms)
        for factor, shift, divisor in self.divisions:
            size = (factor * size + shift) // divisor
        return self.scale * size + self.offset

    def first_reaching(self, value: int) -> int:
        """The smallest axis size at which the formula gives `value` or more."""
        needed = ceil_div(value - self.offset, self.scale)
        for factor, shift, divisor in reversed(self.divisions):
            needed = ceil_div(needed * divisor - shift, factor)
        if not self.terms:
            return needed
        total, cells, rise, low, high = _bounds(self.terms)
        sizes = range((needed - high) * cells // rise, ceil_div((needed - low) * cells, rise) + 1)
        return sizes[bisect_left(sizes, needed, key=total.at)]

    def plus(self, amount: int) -> "Formula":
        return Formula(self.axis, self.divisions, self.scale, self.offset + amount, self.terms)

    def times(self, factor: int) -> "Formula":
        return Formula(
            self.axis, self.divisions, self.scale * factor, self.offset * factor, self.terms
        )

    def over(self, divisor: int) -> "Formula":
        common = gcd(self.scale, divisor)
        factor, shift, divisor = self.scale // common, self.offset // common, divisor // common
        if divisor == 1:
            return Formula(self.axis, self.divisions, factor, shift, self.terms)
        offset, shift = divmod(shift, divisor)
        if factor == 1 and self.divisions:
            *earlier, last = self.divisions
            merged = Division(
                last.factor, last.shift + shift * last.divisor, last.divisor * divisor
            )
            return Formula(self.axis, (*earlier, merged), 1, offset, self.terms)
        divisions = (*self.divisions, Division(factor, shift, divisor))
        return Formula(self.axis, divisions, 1, offset, self.terms)

    def added_to(self, other: "Formula") -> "Formula":
        """The sum of two formulas in one axis. Terms that change in step become one."""
        scales: Counter[Formula] = Counter()
        for each in (self, other):
            if each.terms and not each.divisions:
                for term in each.terms:
                    scales[term._replace(scale=1)] += each.scale * term.scale
            else:
                scales[each._replace(scale=1, offset=0)] += each.scale
        common, offset = gcd(*scales.values()), self.offset + other.offset
        terms = tuple(term.times(scale // common) for term, scale in sorted(scales.items()))
        total = terms[0] if len(terms) == 1 else Formula(self.axis, terms=terms)
        return total.times(common).plus(offset)

    @property
    def length(self) -> int:
        """How often the axis's size appears in it."""
        return sum(term.length for term in self.terms) or 1

    @property
    def period(self) -> int:
        """Adding this to the axis's size always adds the same amount to the result."""
        inner = lcm(*(term.period for term in self.terms))
        return inner * prod(step.divisor for step in self.divisions)

    @property
    @lru_cache(maxsize=1024)  # noqa: B019
    def slope(self) -> Fraction:
        inner = sum(term.slope for term in self.terms) or 1
        factor = self.scale * prod(step.factor for step in self.divisions)
        return Fraction(inner * factor, prod(step.divisor for step in self.divisions))

    @property
    @lru_cache(maxsize=1024)  # noqa: B019
    def intercepts(self) -> tuple[Fraction, Fraction]:
        """Bounds on the result minus slope * size."""
        low = high = Fraction(0)
        for below, above in (term.intercepts for term in self.terms):
            low, high = low + below, high + above
        for factor, shift, divisor in self.divisions:
            low = (factor * low + shift - divisor + 1) / divisor
            high = (factor * high + shift) / divisor
        return self.scale * low + self.offset, self.scale * high + self.offset

    def __str__(self) -> str:
        text = " + ".join(map(str, self.terms)) or self.axis.name
        for factor, shift, divisor in self.divisions:
            inner = _linear(factor, text, shift)
            text = f"({inner}) // {divisor}" if " " in inner else f"{inner} // {divisor}"
        return _linear(self.scale, text, self.offset)


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


@lru_cache(maxsize=256)
def _bounds(terms: tuple[Formula, ...]) -> tuple[Formula, int, int, int, int]:
    """The sum, a run and the sum's rise over it, and its intercepts, all in whole numbers."""
    total = Formula(terms[0].axis, terms=terms)
    low, high = total.intercepts
    return total, total.slope.denominator, total.slope.numerator, floor(low), ceil(high)


def _linear(factor: int, term: str, shift: int) -> str:
    if factor != 1:
        term = f"{factor} * ({term})" if " " in term else f"{factor} * {term}"
    return f"{term} {'+' if shift > 0 else '-'} {abs(shift)}" if shift else term
