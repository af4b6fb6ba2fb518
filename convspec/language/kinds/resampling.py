"""Layers that pad, crop, resize or shuffle a map."""

from typing import Annotated

from pydantic import Field

from convspec.arithmetic.window import PadMode
from convspec.diagnostics import error
from convspec.graph import Node, ops
from convspec.graph.ops.shaping import ResizeMode
from convspec.graph.rules import need_spatial
from convspec.language import fields
from convspec.language.kinds.base import Layer, Like, Site

_FOREIGN_MODES = {"bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}
_SIZE = Field(None, description="The output's spatial size.")


class Pad(Layer):
    """Adds a border."""

    main = "amount"
    examples = {"pad": ("[3, 8, 8]", "{amount: [[0, 1], [2, 2]], mode: reflect}", "[3, 9, 12]")}

    amount: Annotated[fields.Amounts, fields.AMOUNTS] = Field(
        description="A number, one for each axis, or a `[before, after]` pair for each."
    )
    mode: Annotated[PadMode, fields.PAD_MODE] = Field("zeros", description="What the border holds.")
    value: fields.Real = Field(0.0, description="The border's value in the mode `zeros`.")

    def check_together(self) -> None:
        if self.value and self.mode != "zeros":
            message = f"`value` has no effect with `mode: {self.mode}`"
            raise error("conflicting-options", message, "remove one of them", option="value")

    def expand(self, site: Site) -> Node:
        return site.apply(
            ops.Pad(site.per_axis(self.amount.pairs, "amount"), self.mode, self.value)
        )


class Crop(Layer):
    """Keeps the centre. An odd extra is cut at the end."""

    main = "size"
    examples = {"crop": ("[64, 64, 64]", "56", "[64, 56, 56]")}

    size: Annotated[tuple[int, ...] | None, fields.COUNTS] = _SIZE
    like: Like = None

    def check_together(self) -> None:
        self.exactly_one_of("size", "like")

    def expand(self, site: Site) -> Node:
        need_spatial(site.source.dims)
        return site.apply(ops.Crop(self.size and site.per_axis(self.size, "size")), self.like)


class Upsample(Layer):
    """Resizes as PyTorch's `interpolate` does, by a scale or to a size. It can also shrink."""

    main = "scale"
    examples = {"upsample": ("[8, 13, 13]", "{scale: 2, mode: linear}", "[8, 26, 26]")}

    scale: Annotated[tuple[float, ...] | None, fields.POSITIVES] = Field(
        None, description="The factor on each axis; the size is rounded down."
    )
    size: Annotated[tuple[int, ...] | None, fields.COUNTS] = _SIZE
    like: Like = None
    mode: Annotated[ResizeMode, fields.one_of(ResizeMode, _FOREIGN_MODES)] = Field(
        "nearest",
        description="`linear` is bilinear or trilinear as the axes need; `cubic` needs 2.",
    )
    align_corners: fields.Flag = Field(
        False, description="Unless `nearest`: make the corner values of input and output coincide."
    )

    def check_together(self) -> None:
        self.exactly_one_of("scale", "size", "like")
        if self.align_corners and self.mode == "nearest":
            message = "`align_corners` has no effect with `mode: nearest`"
            raise error(
                "conflicting-options", message, "add `mode: linear`", option="align_corners"
            )

    def expand(self, site: Site) -> Node:
        need_spatial(site.source.dims)
        scale = self.scale and site.per_axis(self.scale, "scale")
        size = self.size and site.per_axis(self.size, "size")
        return site.apply(ops.Resize(scale, size, self.mode, self.align_corners), self.like)


class PixelShuffle(Layer):
    """`pixel_shuffle` moves channels into blocks of positions; `pixel_unshuffle` undoes it."""

    main = "factor"
    examples = {
        "pixel_shuffle": ("[12, 8, 8]", "2", "[3, 16, 16]"),
        "pixel_unshuffle": ("[3, 16, 16]", "2", "[12, 8, 8]"),
    }

    factor: fields.Count = Field(description="The block's size along every spatial axis.")

    def expand(self, site: Site) -> Node:
        op = ops.PixelShuffle if site.scope.kind == "pixel_shuffle" else ops.PixelUnshuffle
        return site.apply(op(self.factor))


class ChannelShuffle(Layer):
    """Interleaves groups of channels, as ShuffleNet does."""

    main = "groups"
    examples = {"channel_shuffle": ("[12, 8, 8]", "3", "[12, 8, 8]")}

    groups: fields.Count = Field(description="The number of groups, which divides the channels.")

    def expand(self, site: Site) -> Node:
        return site.apply(ops.ChannelShuffle(self.groups))
