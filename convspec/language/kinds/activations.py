"""Activations, and the other layers that act on each value or channel alone."""

from math import inf
from typing import Annotated, Any, Literal

from pydantic import Field

from convspec.graph import Node, ops
from convspec.language import fields
from convspec.language.kinds.base import FUNCTION, Axis, Init, Layer, Site, need_per_channel

DropoutMode = Literal["element", "channel", "sample"]
Approximation = Literal["none", "tanh"]
_SAME = "[8, 4, 4]"
#: Those with options have classes of their own.
_PLAIN = [
    name
    for name, function in ops.FUNCTIONS.items()
    if not (function.arguments or function.has_axis or name == "gelu")
]


def _read_limits(value: Any) -> tuple[float, float]:
    ends = fields.several(lambda end: None if end is None else float(fields.number(end)))(value)
    if len(ends) != 2 or ends == (None, None):
        raise fields.refuse("`[low, high]`, of which one may be `null`", value)
    low, high = -inf if ends[0] is None else ends[0], inf if ends[1] is None else ends[1]
    if low > high:
        raise fields.refuse("`[low, high]`, with low not above high", value)
    return low, high


_LIMITS = fields.Reads(_read_limits, fields.one_or_list({"type": ["number", "null"]}))


class PlainActivation(Layer):
    """Functions with no options, as PyTorch defines them."""

    examples = dict.fromkeys(_PLAIN, (_SAME, "", _SAME))

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation(site.scope.kind))


class Activation(Layer):
    """An activation chosen by name, as in `activation: $act`."""

    main = "function"
    examples = {"activation": (_SAME, "gelu", _SAME)}

    function: Annotated[str, FUNCTION] = Field(description="Which one.")

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation(self.function))


class LeakyRelu(Layer):
    """A ReLU that scales negative values instead of zeroing them."""

    main = "slope"
    examples = {"leaky_relu": (_SAME, "0.2", _SAME)}

    slope: fields.Real = Field(0.01, description="The factor on negative values.")

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation("leaky_relu", (self.slope,)))


class Elu(Layer):
    """x above 0, and alpha × (exp(x) − 1) below."""

    main = "alpha"
    examples = {"elu": (_SAME, "", _SAME)}

    alpha: fields.Real = Field(1.0, description="The factor on the negative side.")

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation("elu", (self.alpha,)))


class Gelu(Layer):
    """The Gaussian error linear unit."""

    examples = {"gelu": (_SAME, "", _SAME)}

    approximate: Annotated[Approximation, fields.one_of(Approximation)] = Field(
        "none", description="With `tanh`, it is `gelu_tanh` and not the exact form."
    )

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation("gelu_tanh" if self.approximate == "tanh" else "gelu"))


class Clamp(Layer):
    """Keeps each value within limits."""

    main = "range"
    examples = {"clamp": (_SAME, "[0, 1]", _SAME)}

    range: Annotated[tuple[float, float], _LIMITS] = Field(
        description="`[low, high]`, where `null` is no limit."
    )

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation("clamp", self.range))


class AxisActivation(Layer):
    """Functions of all the values along one axis. `l2_norm` divides them by their length."""

    examples = {name: (_SAME, "", _SAME) for name, each in ops.FUNCTIONS.items() if each.has_axis}

    axis: Axis = 0

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation(site.scope.kind, axis=self.axis))


class PRelu(Layer):
    """A leaky ReLU with one learned slope for each channel."""

    examples = {"prelu": (_SAME, "", _SAME)}

    init: Init = None

    def expand(self, site: Site) -> Node:
        return site.apply(ops.PRelu(site.weight((site.channels,), "slope", self.init)))


class Scale(Layer):
    """One learned factor for each channel. A weights file may hold it at the bare path."""

    examples = {"scale": (_SAME, "", _SAME)}

    init: Init = None

    def expand(self, site: Site) -> Node:
        return site.apply(ops.ChannelScale(site.weight((site.channels,), "gain", self.init)))


class Affine(Layer):
    """x × scale + shift, with fixed numbers."""

    examples = {"affine": ("[3, 4, 4]", "{scale: 2, shift: [-1, 0, 1]}", "[3, 4, 4]")}

    scale: Annotated[tuple[float, ...], fields.REALS] = Field(
        (1.0,), description="One number, or one for each channel."
    )
    shift: Annotated[tuple[float, ...], fields.REALS] = Field(
        (0.0,), description="One number, or one for each channel."
    )

    def expand(self, site: Site) -> Node:
        need_per_channel(self.scale, site.channels, "scale")
        need_per_channel(self.shift, site.channels, "shift")
        return site.apply(ops.Affine(self.scale, self.shift))


class Dropout(Layer):
    """Zeroes values at random in training. It does nothing at inference."""

    main = "p"
    examples = {"dropout": (_SAME, "{p: 0.1, mode: channel}", _SAME)}

    p: Annotated[float, fields.SHARE] = Field(0.5, description="The chance of being zeroed.")
    mode: Annotated[DropoutMode, fields.one_of(DropoutMode, {"row": "sample"})] = Field(
        "element", description="What is zeroed as one; `sample` is stochastic depth."
    )

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Dropout(self.p, self.mode))
