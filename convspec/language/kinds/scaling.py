"""Layers that multiply each value by a learned, a fixed or a random factor."""

from typing import Annotated, Literal

from pydantic import Field

from convspec.graph import Node, ops
from convspec.language import fields
from convspec.language.kinds.base import KEPT, Init, Layer, Site, need_per_channel

DropoutMode = Literal["element", "channel", "sample"]


class Scale(Layer):
    """One learned factor for each channel. A weights file may hold it at the bare path."""

    examples = {"scale": (KEPT, "", KEPT)}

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
    examples = {"dropout": (KEPT, "{p: 0.1, mode: channel}", KEPT)}

    p: Annotated[float, fields.SHARE] = Field(0.5, description="The chance of being zeroed.")
    mode: Annotated[DropoutMode, fields.one_of(DropoutMode, {"row": "sample"})] = Field(
        "element", description="What is zeroed as one; `sample` is stochastic depth."
    )

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Dropout(self.p, self.mode))
