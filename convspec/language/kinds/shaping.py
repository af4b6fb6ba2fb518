"""Layers that give the same values another shape."""

from math import prod
from typing import Annotated, Any

from pydantic import Field

from convspec.graph import Node, ops
from convspec.language import fields
from convspec.language.kinds.base import Layer, Like, Site

_INTEGERS = fields.one_or_list({"type": "integer"})


def _read_shape(value: Any) -> tuple[int, ...]:
    shape = fields.several(lambda size: -1 if size in (-1, "-1") else fields.integer(size))(value)
    if shape.count(-1) > 1 or len(shape) > 4:
        raise fields.refuse("channels and up to 3 spatial sizes, at most one of them -1", value)
    return shape


class Flatten(Layer):
    """Makes one axis of everything, channel by channel, as PyTorch does."""

    examples = {"flatten": ("[16, 5, 5]", "", "[400]")}

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Flatten())


class Reshape(Layer):
    """Gives the same values, in the same order, a new shape."""

    main = "shape"
    examples = {"reshape": ("[1024]", "[-1, 4, 4]", "[64, 4, 4]")}

    shape: Annotated[tuple[int, ...] | None, fields.Reads(_read_shape, _INTEGERS)] = Field(
        None, description="Channels first, with no batch axis. One entry may be -1."
    )
    like: Like = None

    def check_together(self) -> None:
        self.exactly_one_of("shape", "like")

    def expand(self, site: Site) -> Node:
        if self.like:
            cells = prod(site.find(self.like).spatial_shape)
            channels = max(site.source.size // max(cells, 1), 1)
            return site.apply(ops.Reshape((channels,)), self.like)
        return site.apply(ops.Reshape(self.shape or ()))
