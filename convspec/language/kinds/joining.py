"""Layers that join branches, and the one that nests a list."""

from typing import Annotated, Any

from pydantic import Field

from convspec.graph import Node, ops
from convspec.language import fields
from convspec.language.kinds.base import KEPT, AxisNumber, Layer, Site


class Join(Layer):
    """A layer that names its operands, and so takes no `from`."""

    main = "of"

    of: Annotated[tuple[str, ...], fields.PATHS] = Field(
        description="The operands. One name alone means `[previous, NAME]`, and `stack.*.skip` "
        "means that layer in every copy of `stack`."
    )


class Elementwise(Join):
    """Combines tensors value by value, from left to right. Their shapes must be equal, unless they
    `broadcast`. No join takes `from`."""

    examples = dict.fromkeys(ops.OPERATIONS, (KEPT, "[input, previous]", KEPT))

    broadcast: Annotated[bool | None, fields.FLAG] = Field(
        None, description="Whether to stretch axes of size 1: false, but true for `mul`."
    )

    def expand(self, site: Site) -> Node:
        kind = site.scope.kind
        broadcast = kind == "mul" if self.broadcast is None else self.broadcast
        return site.apply(ops.Elementwise(kind, broadcast))


class Concat(Join):
    """Joins tensors end to end along one axis. Their other axes must be equal."""

    examples = {"concat": (KEPT, "[input, previous]", "[16, 4, 4]")}

    axis: AxisNumber = 0

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Concat(self.axis))


class MatMul(Join):
    """The matrix product of two tensors, over their last two axes. Any axes before those must be
    equal, or 1."""

    examples = {"matmul": (KEPT, "[input, previous]", KEPT)}

    def expand(self, site: Site) -> Node:
        return site.apply(ops.MatMul())


class LayerSequence(Layer):
    """A nested list of layers, with names of its own. It also sees the lists around it."""

    main = "layers"
    examples = {
        "sequence": ("[8, 4, 4]", "{repeat: 2, layers: [{max_pool: 2}, relu]}", "[8, 1, 1]")
    }

    layers: Annotated[list[Any], fields.Reads(list, {"type": "array"})] = Field(
        description="The list."
    )
    inline: fields.Flag = Field(
        False,
        description="Give its layers their places in the list around it, with no level of its own.",
    )
