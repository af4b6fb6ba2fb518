"""Layers that join branches, and the one that nests a list."""

from typing import Annotated, Any

from pydantic import Field

from convspec.graph import Node, ops
from convspec.language import fields
from convspec.language.kinds.base import Layer, Site

_OPS: dict[str, ops.Op] = {
    "add": ops.Elementwise("add"),
    "sub": ops.Elementwise("sub"),
    "mul": ops.Elementwise("mul"),
    "concat": ops.Concat(),
}


class Join(Layer):
    """Joins tensors, in the order given. `add` and `sub` need equal shapes. `mul` needs equal ranks
    and broadcasts axes of size 1. `concat` joins channels. They take no `from`."""

    main = "of"
    examples = {
        "add": ("[8, 4, 4]", "input", "[8, 4, 4]"),
        "sub": ("[8, 4, 4]", "[input, previous]", "[8, 4, 4]"),
        "mul": ("[8, 4, 4]", "input", "[8, 4, 4]"),
        "concat": ("[8, 4, 4]", "[input, previous]", "[16, 4, 4]"),
    }

    of: Annotated[tuple[str, ...], fields.PATHS] = Field(
        description="The operands. One name alone means `[previous, NAME]`, and `stack.*.skip` "
        "means that layer in every copy of `stack`."
    )

    def expand(self, site: Site) -> Node:
        return site.apply(_OPS[site.scope.kind])


class Sequence(Layer):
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
