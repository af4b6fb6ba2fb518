"""Batch norm, and the options that other norms share with it."""

from typing import Annotated

from pydantic import Field

from convspec.diagnostics import error
from convspec.graph import Node, Parameter, ops
from convspec.language import fields
from convspec.language.kinds.base import Init, Layer, Site

AFFINE_HELP = "Whether to learn a scale and a shift for each channel."


class Norm(Layer):
    eps: fields.Positive = Field(1e-5, description="Added to the variance.")
    affine: fields.Flag = Field(True, description=AFFINE_HELP)
    init: Init = None

    def check_together(self) -> None:
        if self.init is not None and not self.affine:
            message = "`init` has no weight to set, because this norm is not `affine`"
            raise error("conflicting-options", message, "add `affine: true`", option="init")

    def _gain_and_bias(self, site: Site) -> tuple[Parameter | None, Parameter | None]:
        gain = site.weight((site.channels,), "gain", self.init) if self.affine else None
        return gain, site.bias(site.channels, self.affine)


class BatchNorm(Norm):
    """Normalises each channel by its running statistics. After a convolution or a linear layer it
    is folded into the weights when compiled."""

    examples = {"batch_norm": ("[16, 8, 8]", "", "[16, 8, 8]")}

    momentum: Annotated[float, fields.SHARE] = Field(
        0.1, description="How fast the statistics move in training."
    )

    def expand(self, site: Site) -> Node:
        gain, bias = self._gain_and_bias(site)
        mean = site.parameter("running_mean", (site.channels,), "mean")
        variance = site.parameter("running_var", (site.channels,), "variance")
        return site.apply(ops.BatchNorm(gain, bias, mean, variance, self.eps, self.momentum))
