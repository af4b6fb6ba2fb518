"""The time that int8 saves in each layer, and the time that changing between the two takes."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from convspec.compiler.quantise.layers import FusedLayer, function_of

#: Seconds, on two cores with VNNI. Only their proportions matter.
_PER_MAC, _PER_WEIGHT, _PER_VALUE = 3e-12, 75e-12, 20e-12
_PER_CONVERTED_VALUE, _PER_CONVERSION = 300e-12, 3e-6
#: These take several integer kernels, which together are slower than the float one.
_PER_GATED_VALUE = {"silu": 250e-12, "hard_swish": 100e-12}
#: A filter that reads fewer channels than this leaves the integer kernels partly idle.
_FULL_WIDTH = 16


class Costs(NamedTuple):
    """`conversion` scales the estimate of what it takes to turn a tensor to or from int8."""

    savings: Mapping[FusedLayer, float]
    conversion: float = 1

    def of_converting(self, size: int) -> float:
        return self.conversion * (_PER_CONVERSION + _PER_CONVERTED_VALUE * size)


def estimated_costs(layers: Sequence[FusedLayer]) -> Costs:
    """From the shapes alone, so that the portable model is the same wherever it is made."""
    return Costs({layer: _saving(layer) for layer in layers if layer.kind != "float"})


def _saving(layer: FusedLayer) -> float:
    if layer.kind == "gated":
        return -_PER_GATED_VALUE[function_of(layer.node)] * layer.result.size
    saving, weight = _PER_VALUE * layer.result.size, layer.node.weight
    if weight and layer.node.macs:
        width = layer.operands[0].shape[0] // getattr(layer.node.op, "groups", 1)
        saving += _PER_MAC * layer.node.macs * min(width / _FULL_WIDTH, 1)
        saving += _PER_WEIGHT * prod(weight.shape)
    return saving
