"""Ops that keep the spatial axes as they are."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from convspec.arithmetic.size import Size, product
from convspec.diagnostics import error
from convspec.graph.ops.base import BaseOp
from convspec.graph.parameter import Parameter
from convspec.graph.rules import Dims, Rules, dims_text, need_divisible, need_spatial

Function: TypeAlias = Literal[
    "relu", "relu6", "leaky_relu", "elu", "gelu", "silu", "mish", "hard_swish", "hard_sigmoid",
    "sigmoid", "tanh", "abs", "identity", "softmax", "log_softmax", "l2_norm",
]  # fmt: skip


class Input(BaseOp):
    name: str
    sizes: Dims
    dtype: Literal["float32", "int64"]

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        return self.sizes


class Normalize(BaseOp):
    """(x - mean) / std, with one value for all channels or one for each."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


class Activation(BaseOp):
    function: Function
    slope: float = 0.01

    @property
    def passes_through(self) -> bool:
        return self.function == "identity"


class Affine(BaseOp):
    """x * scale + shift, with one fixed value for all channels or one for each."""

    scale: tuple[float, ...]
    shift: tuple[float, ...]


class ChannelScale(BaseOp):
    weight: Parameter


class PRelu(BaseOp):
    weight: Parameter


class Dropout(BaseOp):
    p: float
    mode: Literal["element", "channel", "sample"]

    @property
    def passes_through(self) -> bool:
        return True


class BatchNorm(BaseOp):
    weight: Parameter | None
    bias: Parameter | None
    mean: Parameter
    variance: Parameter
    eps: float
    momentum: float


class GroupNorm(BaseOp):
    """Instance normalisation is this with one group for each channel."""

    groups: int
    weight: Parameter | None
    bias: Parameter | None
    eps: float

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


class LayerNorm(BaseOp):
    """Over the channels at each position."""

    weight: Parameter | None
    bias: Parameter | None
    eps: float

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        rules.fixed(inputs[0][0])
        return inputs[0]


class LocalResponseNorm(BaseOp):
    size: int
    alpha: float
    beta: float
    k: float

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        need_spatial(inputs[0])
        rules.fixed(inputs[0][0])
        return inputs[0]


class Linear(BaseOp):
    weight: Parameter
    bias: Parameter | None

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        if len(inputs[0]) > 1:
            message = f"`linear` needs a flat input, not {dims_text(inputs[0])}"
            help = "add `flatten` before it; to act on each position, use a `conv` with `kernel: 1`"
            raise error("wrong-rank", message, help)
        return (Size(self.weight.shape[0]),)

    def macs(self, source: tuple[int, ...], result: tuple[int, ...]) -> int:
        return self.weight.size


class Embedding(BaseOp):
    weight: Parameter

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        return (Size(self.weight.shape[1]), *inputs[0])
