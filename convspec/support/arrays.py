"""The types of arrays, and the arrays behind an op's tensors."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from convspec.graph import FixedFilter, Parameter
    from convspec.graph.ops import Filtering

Array: TypeAlias = NDArray[Any]
#: An array for every parameter of a graph, by name, in its exact shape.
Weights: TypeAlias = Mapping[str, Array]


def array_of(tensor: "Parameter | FixedFilter", weights: Weights) -> Array:
    """A fixed filter holds its own values, and a parameter names an array."""
    if (values := getattr(tensor, "values", None)) is not None:
        return np.resize(np.array(values, np.float32), tensor.shape)
    return weights[cast("Parameter", tensor).name]


def filters_of(op: "Filtering", weights: Weights) -> tuple[Array, Array | None]:
    return array_of(op.weight, weights), weights[op.bias.name] if op.bias else None


def per_channel(values: Any, ndim: int) -> Array:
    """Values shaped to broadcast over the channels of a batch that has `ndim` axes."""
    return np.reshape(values, (-1,) + (1,) * (ndim - 2))
