"""Ops that give a tensor without reading the values of another."""

from collections.abc import Sequence

from convspec.arithmetic.size import Size
from convspec.graph.ops.base import BaseOp, DType
from convspec.graph.parameter import Parameter
from convspec.graph.rules import Dims, Rules, need_spatial
from convspec.graph.space import POINTWISE, Along, Space


class Input(BaseOp):
    name: str
    sizes: Dims
    holds: DType

    reads = "nothing"
    family = "input"
    keeps_zero = False

    @property
    def dtype(self) -> DType:
        return self.holds

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        return self.sizes

    def space(self, along: Along) -> Space:
        return POINTWISE


class Constant(BaseOp):
    """`weight`, for each sample of its input's batch."""

    weight: Parameter

    reads = "size"
    dtype = "float32"
    family = "input"
    keeps_zero = False
    needs_fixed_channels = False

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        return tuple(map(Size, self.weight.shape))

    def space(self, along: Along) -> Space:
        return Space("sized")


class Coordinates(BaseOp):
    """The centre of each cell of its input, with a channel for each axis, the last axis first."""

    reads = "size"
    dtype = "float32"
    family = "input"
    keeps_zero = False

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        need_spatial(inputs[0])
        return (Size(len(inputs[0]) - 1), *inputs[0][1:])

    def space(self, along: Along) -> Space:
        return Space("sized")
