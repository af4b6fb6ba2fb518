"""Activations, and the other layers that act on each value or channel alone."""

from typing import Annotated, Literal

from pydantic import Field

from convspec.graph import Node, ops
from convspec.language import fields
from convspec.language.kinds.base import FUNCTION, Layer, Site, need_per_channel

DropoutMode = Literal["element", "channel", "sample"]
_SAME = "[8, 4, 4]"


class PlainActivation(Layer):
    """Activations with no options, as PyTorch defines them. `gelu` is the exact form. `softmax`,
    `log_softmax` and `l2_norm` work over the channels."""

    examples = {name: (_SAME, "", _SAME) for name in ops.FUNCTIONS if name != "leaky_relu"}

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


class PRelu(Layer):
    """A leaky ReLU with one learned slope for each channel."""

    examples = {"prelu": (_SAME, "", _SAME)}

    def expand(self, site: Site) -> Node:
        return site.apply(ops.PRelu(site.parameter("weight", (site.channels,), "slope")))


class Scale(Layer):
    """One learned factor for each channel. A weights file may hold it at the bare path."""

    examples = {"scale": (_SAME, "", _SAME)}

    def expand(self, site: Site) -> Node:
        return site.apply(ops.ChannelScale(site.parameter("weight", (site.channels,), "gain")))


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
