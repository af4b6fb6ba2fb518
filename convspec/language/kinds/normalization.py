"""Normalisation layers."""

from typing import Annotated

from pydantic import Field

from convspec.diagnostics import error
from convspec.graph import Node, Parameter, ops
from convspec.graph.rules import need_spatial
from convspec.language import fields
from convspec.language.kinds.base import Init, Layer, Site

_AFFINE = "Whether to learn a scale and a shift for each channel."


class _Norm(Layer):
    eps: fields.Positive = Field(1e-5, description="Added to the variance.")
    affine: fields.Flag = Field(True, description=_AFFINE)
    init: Init = None

    def check_together(self) -> None:
        if self.init is not None and not self.affine:
            message = "`init` has no weight to set, because this norm is not `affine`"
            raise error("conflicting-options", message, "add `affine: true`", option="init")

    def _gain_and_bias(self, site: Site) -> tuple[Parameter | None, Parameter | None]:
        gain = site.weight((site.channels,), "gain", self.init) if self.affine else None
        return gain, site.bias(site.channels, self.affine)


class BatchNorm(_Norm):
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


class InstanceNorm(_Norm):
    """Normalises each channel of each sample over its spatial axes."""

    examples = {"instance_norm": ("[16, 8, 8]", "{affine: true}", "[16, 8, 8]")}

    affine: fields.Flag = Field(False, description=_AFFINE)

    def expand(self, site: Site) -> Node:
        need_spatial(site.source.dims)
        return site.apply(ops.GroupNorm(site.channels, *self._gain_and_bias(site), self.eps))


class GroupNorm(_Norm):
    """Normalises each group of channels of each sample."""

    main = "groups"
    examples = {"group_norm": ("[16, 8, 8]", "4", "[16, 8, 8]")}

    groups: fields.Count = Field(description="The number of groups, which divides the channels.")

    def expand(self, site: Site) -> Node:
        return site.apply(ops.GroupNorm(self.groups, *self._gain_and_bias(site), self.eps))


class LayerNorm(_Norm):
    """Normalises over the channels at each position, as ConvNeXt does."""

    examples = {"layer_norm": ("[96, 56, 56]", "{eps: 1e-6}", "[96, 56, 56]")}

    def expand(self, site: Site) -> Node:
        return site.apply(ops.LayerNorm(*self._gain_and_bias(site), self.eps))


class LocalResponseNorm(Layer):
    """AlexNet's normalisation: x / (k + alpha × the mean of x² over nearby channels) ^ beta."""

    main = "size"
    examples = {"local_response_norm": ("[96, 55, 55]", "5", "[96, 55, 55]")}

    size: fields.Count = Field(description="How many neighbouring channels take part.")
    alpha: fields.Real = Field(1e-4, description="The factor on the mean square.")
    beta: fields.Real = Field(0.75, description="The exponent.")
    k: fields.Real = Field(1.0, description="The constant term.")

    def expand(self, site: Site) -> Node:
        return site.apply(ops.LocalResponseNorm(self.size, self.alpha, self.beta, self.k))
