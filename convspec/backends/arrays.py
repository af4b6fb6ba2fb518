"""The arrays behind a graph's parameters."""

from typing import Any

import numpy as np

from convspec.graph import FixedFilter, Parameter
from convspec.support.arrays import Array, Weights


def array_of(tensor: Parameter | FixedFilter, weights: Weights) -> Array:
    if isinstance(tensor, Parameter):
        return weights[tensor.name]
    return np.resize(np.array(tensor.values, np.float32), tensor.shape)


def per_channel(values: Any, ndim: int) -> Array:
    """Values shaped to broadcast over the channels of a batch that has `ndim` axes."""
    return np.reshape(values, (-1,) + (1,) * (ndim - 2))


def scaled_filters(weight: Array, scale: Array, transposed_groups: int | None = None) -> Array:
    """The filters with each output channel scaled. A transposed layer has its outputs second."""
    if transposed_groups:
        grouped = weight.reshape(transposed_groups, -1, weight.shape[1], weight[0, 0].size)
        scaled: Array = grouped * scale.reshape(transposed_groups, 1, -1, 1)
    else:
        scaled = weight.reshape(len(weight), -1) * scale[:, None]
    return scaled.reshape(weight.shape)
