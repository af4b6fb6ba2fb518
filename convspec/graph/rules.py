"""How an op states what it needs of its inputs' sizes."""

from collections.abc import Callable
from typing import TypeAlias

from convspec.arithmetic.size import Condition, Size
from convspec.diagnostics import Diagnostic, SpecError, error
from convspec.diagnostics.wording import count, shape_text

#: Channels first, then the spatial axes. Tokens have spatial axes only.
Dims: TypeAlias = tuple[Size, ...]
Explain: TypeAlias = Callable[[], SpecError]


class Rules:
    """Collects an op's conditions. One that fails does not stop the op: the valid sizes are
    derived from all conditions, and are most wanted when the declared size is not among them."""

    __slots__ = ("conditions", "failure")

    def __init__(self) -> None:
        self.conditions: list[Condition] = []
        self.failure: Diagnostic | None = None

    def require(self, condition: Condition, explain: Explain) -> None:
        if condition.left is not condition.right:
            self.conditions.append(condition)
        if self.failure is None and not condition.holds:
            self.failure = explain().diagnostics[0]

    def at_least(self, size: Size, least: Size | int, explain: Explain) -> None:
        least = Size(least) if isinstance(least, int) else least
        self.require(Condition(size, least, 0, None), explain)

    def equal(self, left: Size, right: Size, explain: Explain) -> None:
        self.require(Condition(left, right, 0, 0), explain)

    def fixed(self, size: Size) -> int:
        """The size as a plain number, which from here on may not change with the input."""
        if size.formulas:
            self.conditions.append(Condition(size, Size(size.value), 0, 0, keeps_shape=True))
        return size.value


def values(dims: Dims) -> tuple[int, ...]:
    return tuple([size.value for size in dims])


def always_equal(left: Dims, right: Dims) -> bool:
    """Whether two shapes are the same at any size of the dynamic axes."""
    return left is right or (
        values(left) == values(right)
        and all(
            one.formulas == other.formulas
            for one, other in zip(left, right, strict=True)
            if one is not other and (one.dynamic or other.dynamic)
        )
    )


def dims_text(dims: Dims) -> str:
    return shape_text(values(dims))


def need_spatial(dims: Dims) -> None:
    if len(dims) < 2:
        message = (
            f"this layer needs spatial axes, but its input is flat: {count(dims[0].value, 'value')}"
        )
        raise error("wrong-rank", message, "move it before the flatten, or `reshape` first")


def need_axis(axis: int, dims: Dims, option: str = "axis") -> None:
    if axis >= len(dims):
        message = f"there is no axis {axis} in a tensor of {dims_text(dims)}"
        help = "axes count from 0, the channels; there is no batch axis"
        raise error("wrong-rank", message, help, option=option)


def need_divisible(channels: int, parts: int, what: str, option: str) -> None:
    if channels % parts:
        divisors = [each for each in range(1, min(channels, 4096) + 1) if channels % each == 0]
        nearest = sorted(sorted(divisors, key=lambda each: abs(each - parts))[:4])
        message = f"{channels} {what} do not divide into {parts} equal parts"
        help = f"the nearest divisors of {channels} are {', '.join(map(str, nearest))}"
        raise error("not-divisible", message, help, option=option)
