"""The tensors that ops hold, by name and shape."""

from math import prod
from typing import Literal, NamedTuple

#: What a tensor is for, which decides how it is initialised and whether it is learned.
Role = Literal["kernel", "bias", "gain", "slope", "table", "mean", "variance", "constant", "buffer"]
#: How a weight starts in training: at a number, or by the name of a scheme.
Start = float | Literal["kaiming", "xavier", "normal"]


class Parameter(NamedTuple):
    """`name` is the key in a weights file, and the layout is PyTorch's."""

    name: str
    shape: tuple[int, ...]
    role: Role
    init: Start | None = None

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def learned(self) -> bool:
        return self.role not in ("mean", "variance", "buffer")


class FixedFilter(NamedTuple):
    """A filter written in the spec. `values` are in row-major order, and repeat to fill `shape`."""

    shape: tuple[int, ...]
    values: tuple[float, ...]
