"""How the axes of an ONNX tensor make up those of a layer."""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

import numpy as np

from convspec.support.arrays import Array

ArrayShape = tuple[int, ...]
#: A layer has channels and up to three spatial axes, after its batch.
MOST_AXES = 4


class AxisLayout(NamedTuple):
    """For the layer's batch, its channels and each of its spatial axes, the tensor's axes that are
    merged into it, outermost first. With none, it has size 1.

    An NHWC tensor is `(0,), (3,), (1,), (2,)`. A tensor `[N, 2, C, H, W]` that is a layer of 2C
    channels is `(0,), (1, 2), (3,), (4,)`.
    """

    groups: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, groups: Iterable[Iterable[int]]) -> "AxisLayout":
        return cls(tuple(map(tuple, groups)))

    @classmethod
    def first(cls, rank: int) -> "AxisLayout":
        """A tensor of `rank` axes, with its channels first."""
        return cls.of([axis] for axis in range(rank))

    @classmethod
    def last(cls, rank: int) -> "AxisLayout":
        return cls.of([axis] for axis in (0, rank - 1, *range(1, rank - 1)))

    @property
    def order(self) -> list[int]:
        return [axis for group in self.groups for axis in group]

    def group_of(self, axis: int) -> int:
        return next(index for index, group in enumerate(self.groups) if axis in group)

    def padded(self, shape: ArrayShape) -> ArrayShape:
        """A tensor with too few axes gains them at the front, as in broadcasting."""
        return (1,) * (len(self.order) - len(shape)) + shape

    def shape(self, shape: ArrayShape) -> ArrayShape:
        """The layer's shape, from the tensor's."""
        shape = self.padded(shape)
        return tuple(prod(shape[axis] for axis in group) for group in self.groups)

    def arrange(self, tensor: Array) -> Array:
        """The tensor, as the layer has it."""
        moved = tensor.reshape(self.padded(tensor.shape)).transpose(self.order)
        return moved.reshape(self.shape(tensor.shape))

    def restore(self, arranged: Array, shape: ArrayShape) -> Array:
        """The reverse of `arrange`, for a tensor of this shape."""
        split = arranged.reshape([shape[axis] for axis in self.order])
        return split.transpose(np.argsort(self.order))
