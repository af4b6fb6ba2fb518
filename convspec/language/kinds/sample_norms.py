"""Norms that take their statistics from the sample itself."""

from pydantic import Field

from convspec.graph import Node, ops
from convspec.graph.rules import need_spatial
from convspec.language import fields
from convspec.language.kinds.base import Layer, Site
from convspec.language.kinds.batch_norm import AFFINE_HELP, Norm


class InstanceNorm(Norm):
    """Normalises each channel of each sample over its spatial axes."""

    examples = {"instance_norm": ("[16, 8, 8]", "{affine: true}", "[16, 8, 8]")}

    affine: fields.Flag = Field(False, description=AFFINE_HELP)

    def expand(self, site: Site) -> Node:
        need_spatial(site.source.dims)
        return site.apply(ops.GroupNorm(site.channels, *self._gain_and_bias(site), self.eps))


class GroupNorm(Norm):
    """Normalises each group of channels of each sample."""

    main = "groups"
    examples = {"group_norm": ("[16, 8, 8]", "4", "[16, 8, 8]")}

    groups: fields.Count = Field(description="The number of groups, which divides the channels.")

    def expand(self, site: Site) -> Node:
        return site.apply(ops.GroupNorm(self.groups, *self._gain_and_bias(site), self.eps))


class LayerNorm(Norm):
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
