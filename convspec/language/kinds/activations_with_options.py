"""Activations that have options, and so a class each."""

from math import inf
from typing import Annotated, Any, Literal

from pydantic import Field

from convspec.graph import Node, ops
from convspec.language import fields
from convspec.language.kinds.base import KEPT, AxisNumber, Init, Layer, Site

Approximation = Literal["none", "tanh"]


def _read_limits(value: Any) -> tuple[float, float]:
    ends = fields.several(lambda end: None if end is None else float(fields.number(end)))(value)
    if len(ends) != 2 or ends == (None, None):
        raise fields.refuse("`[low, high]`, of which one may be `null`", value)
    low, high = -inf if ends[0] is None else ends[0], inf if ends[1] is None else ends[1]
    if low > high:
        raise fields.refuse("`[low, high]`, with low not above high", value)
    return low, high


_LIMITS = fields.Reads(_read_limits, fields.one_or_list({"type": ["number", "null"]}))


class LeakyRelu(Layer):
    """A ReLU that scales negative values instead of zeroing them."""

    main = "slope"
    examples = {"leaky_relu": (KEPT, "0.2", KEPT)}

    slope: fields.Real = Field(0.01, description="The factor on negative values.")

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation("leaky_relu", (self.slope,)))


class Elu(Layer):
    """x above 0, and alpha × (exp(x) − 1) below."""

    main = "alpha"
    examples = {"elu": (KEPT, "", KEPT)}

    alpha: fields.Real = Field(1.0, description="The factor on the negative side.")

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation("elu", (self.alpha,)))


class Gelu(Layer):
    """The Gaussian error linear unit."""

    examples = {"gelu": (KEPT, "", KEPT)}

    approximate: Annotated[Approximation, fields.one_of(Approximation)] = Field(
        "none", description="With `tanh`, it is `gelu_tanh` and not the exact form."
    )

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation("gelu_tanh" if self.approximate == "tanh" else "gelu"))


class Clamp(Layer):
    """Keeps each value within limits."""

    main = "range"
    examples = {"clamp": (KEPT, "[0, 1]", KEPT)}

    range: Annotated[tuple[float, float], _LIMITS] = Field(
        description="`[low, high]`, where `null` is no limit."
    )

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation("clamp", self.range))


class AxisActivation(Layer):
    """Functions of all the values along one axis. `l2_norm` divides them by their length."""

    examples = {name: (KEPT, "", KEPT) for name, each in ops.FUNCTIONS.items() if each.has_axis}

    axis: AxisNumber = 0

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Activation(site.scope.kind, axis=self.axis))


class PRelu(Layer):
    """A leaky ReLU with one learned slope for each channel."""

    examples = {"prelu": (KEPT, "", KEPT)}

    init: Init = None

    def expand(self, site: Site) -> Node:
        return site.apply(ops.PRelu(site.weight((site.channels,), "slope", self.init)))
