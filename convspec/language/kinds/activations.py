"""Activations that have no options."""

from typing import Annotated

from pydantic import Field

from convspec.graph import Node, ops
from convspec.language.kinds.base import FUNCTION, KEPT, Layer, Site

_PLAIN = [
    name
    for name, function in ops.FUNCTIONS.items()
    if not (function.arguments or function.has_axis or name == "gelu")
]


class PlainActivation(Layer):
    """Functions with no options, as PyTorch defines them."""

    examples = dict.fromkeys(_PLAIN, (KEPT, "", KEPT))

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation(site.scope.kind))


class Activation(Layer):
    """An activation chosen by name, as in `activation: $act`."""

    main = "function"
    examples = {"activation": (KEPT, "gelu", KEPT)}

    function: Annotated[str, FUNCTION] = Field(description="Which one.")

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation(self.function))
