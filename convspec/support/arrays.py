"""The types of arrays."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: An array for every parameter of a graph, by name, in its exact shape.
Weights: TypeAlias = Mapping[str, Array]
