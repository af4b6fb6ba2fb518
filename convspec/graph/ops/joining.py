"""Ops where branches meet."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import NamedTuple

from convspec.arithmetic.reach import Reading
from convspec.arithmetic.size import Condition, Size
from convspec.diagnostics import SpecError, error
from convspec.graph.ops.base import BaseOp
from convspec.graph.rules import Dims, Explain, Rules, dims_text, need_axis
from convspec.graph.space import GLOBAL, POINTWISE, Along, Space


class Operation(NamedTuple):
    """`refusal` is the message for two shapes. `torch` is an operator's sign, or a function."""

    keeps_zero: bool
    refusal: str
    numpy: str
    onnx: str
    torch: str


OPERATIONS = {
    "add": Operation(True, "cannot add {} and {}", "add", "Add", "+"),
    "sub": Operation(True, "cannot subtract {1} from {0}", "subtract", "Sub", "-"),
    "mul": Operation(True, "cannot multiply {} by {}", "multiply", "Mul", "*"),
    "div": Operation(False, "cannot divide {} by {}", "divide", "Div", "/"),
    "maximum": Operation(True, "cannot compare {} with {}", "maximum", "Max", "torch.maximum"),
    "minimum": Operation(True, "cannot compare {} with {}", "minimum", "Min", "torch.minimum"),
}


class JoinOp(BaseOp):
    reads = "all"
    dtype = "float32"


class Elementwise(JoinOp):
    """One of `OPERATIONS`, from left to right. With `broadcast`, an axis of 1 is stretched."""

    operation: str
    broadcast: bool = False

    family = "join"
    per_value = True

    @property
    def definition(self) -> Operation:
        return OPERATIONS[self.operation]

    @property
    def keeps_zero(self) -> bool:
        return self.definition.keeps_zero

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        result, *others = inputs
        for other in others:
            _need_equal_ranks(self.definition.refusal, result, other)
            explain = partial(self._mismatch, result, other)
            result = tuple(
                [
                    _matched(left, right, self.broadcast, rules, partial(explain, axis))
                    for axis, (left, right) in enumerate(zip(result, other, strict=True))
                ]
            )
        return result

    def _mismatch(self, left: Dims, right: Dims, axis: int) -> SpecError:
        pairs = ((ours.value, theirs.value) for ours, theirs in zip(left, right, strict=True))
        notes = []
        if all(ours == theirs or 1 in (ours, theirs) for ours, theirs in pairs):
            notes.append("`broadcast: true` would stretch the axes of size 1")
        return _mismatch(self.definition.refusal, left, right, axis, notes)

    def space(self, along: Along) -> Space:
        return _stretching(along)


class Concat(JoinOp):
    axis: int = 0

    family = "join"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        first, *others = inputs
        need_axis(self.axis, first)
        refusal, total = "cannot concatenate {} with {}", first[self.axis]
        if self.axis:
            refusal += f" along axis {self.axis}"
        for other in others:
            _need_equal_ranks(refusal, first, other)
            for axis, (left, right) in enumerate(zip(first, other, strict=True)):
                if axis != self.axis:
                    rules.equal(left, right, partial(_mismatch, refusal, first, other, axis))
            total += other[self.axis]
        return (*first[: self.axis], total, *first[self.axis + 1 :])

    def space(self, along: Along) -> Space:
        return GLOBAL if along.axis + 1 == self.axis else POINTWISE


class MatMul(JoinOp):
    """Two operands' matrices are their last two axes. The other axes broadcast."""

    family = "dense"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        if len(inputs) != 2:
            raise error("bad-value", f"`matmul` takes 2 operands, not {len(inputs)}", option="of")
        left, right = inputs
        refusal = "cannot multiply the matrices of {} by those of {}"
        _need_equal_ranks(refusal, left, right)
        message = refusal.format(dims_text(left), dims_text(right))
        if len(left) < 2:
            help = "a matrix has two axes: `reshape` first, or use `linear`"
            raise error("wrong-rank", message, help, option="of")

        def explain(note: str, help: str) -> SpecError:
            return error("matrix-mismatch", message, help, notes=[note], option="of")

        inner = f"the first has {left[-1].value} columns, and the second {right[-2].value} rows"
        rules.equal(left[-1], right[-2], partial(explain, inner, "swap two axes with `permute`"))
        outer = partial(explain, "the axes before the matrices differ", "make them equal, or 1")
        pairs = zip(left[:-2], right[:-2], strict=True)
        return (*(_matched(*pair, True, rules, outer) for pair in pairs), left[-2], right[-1])

    def space(self, along: Along) -> Space:
        return GLOBAL if along.axis >= len(along.result) - 2 else _stretching(along)

    def macs(self, source: tuple[int, ...], result: tuple[int, ...]) -> int:
        return prod(result) * source[-1]


def _matched(left: Size, right: Size, broadcast: bool, rules: Rules, explain: Explain) -> Size:
    """The size of the result, along an axis on which two operands must agree."""
    if broadcast and _growth(right) > _growth(left):
        left, right = right, left
    rules.require(Condition(left, right, 0, 0, broadcast), explain)
    return left


def _growth(size: Size) -> tuple[object, ...]:
    """Orders two operands so that the one that is broadcast comes out smaller, also where the
    declared size has failed and left a value below 1."""
    return size.value > 1, [(each.slope, each.intercepts) for each in size.formulas], size.value


def _stretching(along: Along) -> Space:
    if along.size == along.output:
        return POINTWISE
    return Space("sized", Reading(1, 0, lambda _: range(1)))


def _need_equal_ranks(refusal: str, left: Dims, right: Dims) -> None:
    if len(left) != len(right):
        message = refusal.format(dims_text(left), dims_text(right))
        help = "give them the same number of axes with `reshape` or `flatten`"
        raise error("wrong-rank", message, help, option="of")


def _mismatch(
    refusal: str, left: Dims, right: Dims, axis: int, notes: Sequence[str] = ()
) -> SpecError:
    if axis:
        message = refusal.format(dims_text(left[1:]), dims_text(right[1:]))
        return error("skip-size-mismatch", message, notes=notes, option="of")
    message = f"{refusal.format(dims_text(left), dims_text(right))}: their channels differ"
    layer = "`linear` layer" if len(left) == 1 else "`conv` with `kernel: 1`"
    help = f"give both the same channels, for example through a {layer} on one branch"
    return error("channel-mismatch", message, help, notes=notes, option="of")
