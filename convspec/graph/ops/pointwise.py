"""Ops that keep the spatial axes as they are."""

from collections.abc import Sequence
from typing import Literal

from convspec.arithmetic.size import Size, product
from convspec.diagnostics import error
from convspec.graph.ops.base import PointwiseOp, UnaryOp
from convspec.graph.parameter import Parameter
from convspec.graph.rules import Dims, Rules, dims_text, need_divisible, need_spatial
from convspec.graph.space import GLOBAL, POINTWISE, Along, Space


class Normalize(PointwiseOp):
    """(x - mean) / std, with one value for all channels or one for each."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    family = "normalization"
    per_value = True

    @property
    def keeps_zero(self) -> bool:
        return not any(self.mean)


class Affine(PointwiseOp):
    """x * scale + shift, with one fixed value for all channels or one for each."""

    scale: tuple[float, ...]
    shift: tuple[float, ...]

    family = "normalization"
    per_value = True

    @property
    def keeps_zero(self) -> bool:
        return not any(self.shift)

    @property
    def needs_fixed_channels(self) -> bool:
        return len(self.scale) > 1 or len(self.shift) > 1


class ChannelScale(PointwiseOp):
    weight: Parameter

    family = "normalization"
    per_value = True
    keeps_zero = True


class PRelu(PointwiseOp):
    weight: Parameter

    family = "activation"
    per_value = True
    keeps_zero = True


class Dropout(PointwiseOp):
    p: float
    mode: Literal["element", "channel", "sample"]

    family = "activation"
    per_value = True
    keeps_zero = True
    passes_through = True


class BatchNorm(PointwiseOp):
    weight: Parameter | None
    bias: Parameter | None
    mean: Parameter
    variance: Parameter
    eps: float
    momentum: float

    family = "normalization"
    per_value = True
    keeps_zero = False


class GroupNorm(UnaryOp):
    """Instance normalisation is this with one group for each channel."""

    groups: int
    weight: Parameter | None
    bias: Parameter | None
    eps: float

    family = "normalization"

    @property
    def keeps_zero(self) -> bool:
        return self.bias is None

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        (source,) = inputs
        channels = rules.fixed(source[0])
        need_divisible(channels, self.groups, "channels", "groups")
        message = f"each group of {dims_text(source)} is a single value, which has no variance"
        rules.at_least(
            product(source[1:]) * (channels // self.groups),
            2,
            lambda: error("input-too-small", message),
        )
        return source

    def space(self, along: Along) -> Space:
        return GLOBAL


class LayerNorm(PointwiseOp):
    """Over the channels at each position."""

    weight: Parameter | None
    bias: Parameter | None
    eps: float

    family = "normalization"
    needs_fixed_channels = True

    @property
    def keeps_zero(self) -> bool:
        return self.bias is None


class LocalResponseNorm(PointwiseOp):
    size: int
    alpha: float
    beta: float
    k: float

    family = "normalization"

    @property
    def keeps_zero(self) -> bool:
        return self.k > 0

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        need_spatial(inputs[0])
        rules.fixed(inputs[0][0])
        return inputs[0]


class Linear(UnaryOp):
    weight: Parameter
    bias: Parameter | None

    family = "dense"

    @property
    def keeps_zero(self) -> bool:
        return self.bias is None

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        if len(inputs[0]) > 1:
            message = f"`linear` needs a flat input, not {dims_text(inputs[0])}"
            help = "add `flatten` before it; to act on each position, use a `conv` with `kernel: 1`"
            raise error("wrong-rank", message, help)
        return (Size(self.weight.shape[0]),)

    def macs(self, source: tuple[int, ...], result: tuple[int, ...]) -> int:
        return self.weight.size

    def space(self, along: Along) -> Space:
        return GLOBAL


class Embedding(UnaryOp):
    weight: Parameter

    family = "dense"
    keeps_zero = False
    needs_fixed_channels = False

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        return (Size(self.weight.shape[1]), *inputs[0])

    def space(self, along: Along) -> Space:
        return POINTWISE
