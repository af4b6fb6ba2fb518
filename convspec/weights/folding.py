"""A scaling as numbers, and filters with those numbers folded in."""

import numpy as np

from convspec.graph import Parameter, ops
from convspec.graph.ops import Scaling
from convspec.support.arrays import Array, Weights


def scale_and_shift(op: Scaling, weights: Weights) -> tuple[Array, Array]:
    """The op as x * scale + shift, in float64, with one value for all channels or one for each."""

    def values(parameter: Parameter | None, default: float = 0) -> Array:
        return np.array(weights[parameter.name] if parameter else [default], np.float64)

    match op:
        case ops.Affine():
            return np.array(op.scale), np.array(op.shift)
        case ops.Normalize():
            return 1 / np.array(op.std), -np.array(op.mean) / op.std
        case ops.ChannelScale():
            return values(op.weight), values(None)
        case ops.BatchNorm():
            scale = values(op.weight, 1) / np.sqrt(values(op.variance) + op.eps)
            return scale, values(op.bias) - values(op.mean) * scale


def scaled_filters(weight: Array, scale: Array, transposed_groups: int | None = None) -> Array:
    """The filters with each output channel scaled. A transposed layer has its outputs second."""
    if transposed_groups:
        grouped = weight.reshape(transposed_groups, -1, weight.shape[1], weight[0, 0].size)
        scaled: Array = grouped * scale.reshape(transposed_groups, 1, -1, 1)
    else:
        scaled = weight.reshape(len(weight), -1) * scale[:, None]
    return scaled.reshape(weight.shape)
