"""Ops on any axes of a tensor. Axis 0 is the channels."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from convspec.arithmetic import reach
from convspec.arithmetic.size import Size
from convspec.arithmetic.window import Window
from convspec.diagnostics import SpecError, error
from convspec.graph.ops.base import UnaryOp
from convspec.graph.rules import Dims, Rules, dims_text, need_axis
from convspec.graph.space import GLOBAL, POINTWISE, Along, Space, shifted

Reduction: TypeAlias = Literal["mean", "sum", "max", "min", "l2"]


class Reduce(UnaryOp):
    """Each of `axes` becomes 1."""

    operation: Reduction
    axes: tuple[int, ...]

    family = "pooling"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        need_axis(max(self.axes), inputs[0], "over")
        return tuple(Size(1) if axis in self.axes else size for axis, size in enumerate(inputs[0]))

    def space(self, along: Along) -> Space:
        return GLOBAL if along.axis + 1 in self.axes else POINTWISE


class Permute(UnaryOp):
    """Axis i of the result is axis `order[i]` of the input."""

    order: tuple[int, ...]

    family = "shaping"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        (source,) = inputs
        if len(self.order) != len(source):
            message = f"{list(self.order)} is not an order of the axes of {dims_text(source)}"
            help = f"name each axis from 0, the channels, to {len(source) - 1}; none is the batch"
            raise error("wrong-rank", message, help, option="order")
        return tuple(source[axis] for axis in self.order)

    def space(self, along: Along) -> Space:
        return POINTWISE if self.order[along.axis + 1] == along.axis + 1 else GLOBAL


class Slice(UnaryOp):
    """From `start` up to `stop`, as in Python. If `start` counts from the end, so does `stop`."""

    start: int
    stop: int | None
    axis: int = 0

    family = "shaping"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        (source,) = inputs
        need_axis(self.axis, source)
        size, stop = source[self.axis], self.stop or 0

        def explain() -> SpecError:
            cells = f"{self.start} to {self.stop or 'the end'} of {size.value}"
            if self.axis:
                message = f"cannot take cells {cells}, along axis {self.axis}"
                return error("input-too-small", message, option="channels")
            return error("channel-mismatch", f"cannot take channels {cells}", option="channels")

        if self.start < 0 or stop > 0:
            rules.at_least(size, max(-self.start, stop), explain)
            kept = Size(stop - self.start)
        else:
            kept = size + (stop - self.start)
            rules.at_least(kept, 1, explain)
        return (*source[: self.axis], kept, *source[self.axis + 1 :])

    def space(self, along: Along) -> Space:
        if along.axis + 1 != self.axis:
            return POINTWISE
        if self.start >= 0 and (self.stop or 0) <= 0:
            return Space("local", reach.sliding(Window(1, before=-self.start)))
        return shifted(self.start if self.start >= 0 else along.size + self.start)
