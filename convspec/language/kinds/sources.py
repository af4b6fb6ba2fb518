"""Layers that give a tensor of their own."""

from typing import Annotated, Any

from pydantic import Field

from convspec.graph import Node, ops
from convspec.language import fields
from convspec.language.kinds.base import Init, Layer, Site


def _read_shape(value: Any) -> tuple[int, ...]:
    if len(shape := fields.COUNTS.read(value)) > 4:
        raise fields.refuse("channels and up to 3 spatial sizes", value)
    return tuple(shape)


class Constant(Layer):
    """A stored tensor, the same for every sample. It is `weight` in a weights file, and starts as
    zeros. Name it, and join it to another tensor."""

    main = "shape"
    examples = {"constant": ("[8, 4, 4]", "{shape: [8, 1, 1], learn: true}", "[8, 1, 1]")}

    shape: Annotated[tuple[int, ...], fields.Reads(_read_shape, fields.COUNTS.schema)] = Field(
        description="Channels first, with no batch axis."
    )
    learn: fields.Flag = Field(False, description="Whether it is trained, and so counted.")
    init: Init = None

    def expand(self, site: Site) -> Node:
        weight = site.weight(self.shape, "constant" if self.learn else "buffer", self.init)
        return site.apply(ops.Constant(weight))


class Coordinates(Layer):
    """The centre of each cell of its input: 0.5, 1.5 and so on. It has a channel for each spatial
    axis, with x, the last axis, first."""

    examples = {"coordinates": ("[64, 20, 30]", "", "[2, 20, 30]")}

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Coordinates())
