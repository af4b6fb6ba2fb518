"""Ops where branches meet."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from convspec.arithmetic.reach import Reading
from convspec.arithmetic.size import Condition, Size
from convspec.diagnostics import SpecError, error
from convspec.graph.ops.base import BaseOp
from convspec.graph.rules import Dims, Rules, dims_text
from convspec.graph.space import POINTWISE, Along, Space

_SENTENCES = {
    "add": "cannot add {} and {}",
    "sub": "cannot subtract {1} from {0}",
    "mul": "cannot multiply {} by {}",
    "concat": "cannot concatenate {} with {}",
}


@dataclass(frozen=True)
class Elementwise(BaseOp):
    """Applied from left to right. Only `mul` broadcasts."""

    operation: Literal["add", "sub", "mul"]

    reads = "all"
    dtype = "float32"
    family = "join"
    keeps_zero = True
    per_value = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        result, *others = inputs
        broadcasts = self.operation == "mul"
        for other in others:
            _need_equal_ranks(self.operation, result, other)
            sizes = []
            for axis, (left, right) in enumerate(zip(result, other, strict=True)):
                if broadcasts and _growth(right) > _growth(left):
                    left, right = right, left
                explain = partial(_mismatch, self.operation, result, other, axis)
                rules.require(Condition(left, right, 0, 0, broadcasts), explain)
                sizes.append(left)
            result = tuple(sizes)
        return result

    def space(self, along: Along) -> Space:
        if along.size == along.output:
            return POINTWISE
        return Space("sized", Reading(1, 0, lambda _: range(1)))


@dataclass(frozen=True)
class Concat(BaseOp):
    """Joins channels."""

    axis: int = 0

    reads = "all"
    dtype = "float32"
    family = "join"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        first, *others = inputs
        channels = first[0]
        for other in others:
            _need_equal_ranks("concat", first, other)
            for axis in range(1, len(first)):
                rules.equal(
                    first[axis], other[axis], partial(_mismatch, "concat", first, other, axis)
                )
            channels += other[0]
        return (channels, *first[1:])

    def space(self, along: Along) -> Space:
        return POINTWISE


def _growth(size: Size) -> tuple[object, ...]:
    """Orders two operands so that the one that is broadcast comes out smaller, also where the
    declared size has failed and left a value below 1."""
    return size.value > 1, [(each.slope, each.intercepts) for each in size.formulas], size.value


def _need_equal_ranks(operation: str, left: Dims, right: Dims) -> None:
    if len(left) != len(right):
        message = _SENTENCES[operation].format(dims_text(left), dims_text(right))
        help = "give them the same number of axes with `reshape` or `flatten`"
        raise error("wrong-rank", message, help, option="of")


def _mismatch(operation: str, left: Dims, right: Dims, axis: int) -> SpecError:
    if axis:
        message = _SENTENCES[operation].format(dims_text(left[1:]), dims_text(right[1:]))
        return error("skip-size-mismatch", message, option="of")
    message = _SENTENCES[operation].format(dims_text(left), dims_text(right))
    layer = "`linear` layer" if len(left) == 1 else "`conv` with `kernel: 1`"
    help = f"give both the same channels, for example through a {layer} on one branch"
    return error("channel-mismatch", f"{message}: their channels differ", help, option="of")
