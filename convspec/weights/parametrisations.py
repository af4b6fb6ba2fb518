"""Weights that PyTorch saves in pieces: weight norm, spectral norm and pruning masks."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from convspec.support.arrays import Array
from convspec.weights.reading import to_numpy


def _weight_norm(_: int, direction: Array, length: Array) -> Array:
    """The norm is over the axes that `length` does not have."""
    sizes = length.shape or (1,) * direction.ndim
    axes = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    return np.asarray(length * direction / np.sqrt(np.square(direction).sum(axes, keepdims=True)))


def _spectral_norm(output_axis: int, weight: Array, left: Array, right: Array) -> Array:
    """As in evaluation, where PyTorch uses the stored vectors and improves them no further."""
    axis = output_axis if weight.shape[output_axis] == left.size else 1 - output_axis
    matrix = np.moveaxis(weight, axis, 0).reshape(left.size, -1)
    return np.asarray(weight / (left @ matrix @ right))


def _pruned(_: int, weight: Array, mask: Array) -> Array:
    return weight * mask


#: The names of each form's pieces, with {} for `weight` or `bias`. The first has the whole's shape.
_FORMS: dict[tuple[str, ...], Callable[..., Array]] = {
    ("{}_v", "{}_g"): _weight_norm,
    ("parametrizations.{}.original1", "parametrizations.{}.original0"): _weight_norm,
    ("{}_orig", "{}_u", "{}_v"): _spectral_norm,
    (
        "parametrizations.{}.original",
        "parametrizations.{}.0._u",
        "parametrizations.{}.0._v",
    ): _spectral_norm,
    ("{}_orig", "{}_mask"): _pruned,
}
_STARTS = [
    (pieces, whole, pieces[0].format(whole)) for pieces in _FORMS for whole in ("weight", "bias")
]


class InPieces(NamedTuple):
    """One tensor, which is put together only once its layer is known."""

    pieces: tuple[Any, ...]
    join: Callable[..., Array]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pieces[0].shape)

    @property
    def dtype(self) -> Any:
        return self.pieces[0].dtype

    def whole(self, output_axis: int) -> Array:
        with np.errstate(all="ignore"):
            arrays = [np.asarray(to_numpy(piece), np.float64) for piece in self.pieces]
            return self.join(output_axis, *arrays)


def gathered(tensors: Mapping[str, Any]) -> dict[str, Any]:
    """The tensors, with the pieces of each under the name of the whole."""
    result = dict(tensors)
    endings = tuple(first for _, _, first in _STARTS)
    for name in [name for name in tensors if name.endswith(endings)]:
        for pieces, whole, first in _STARTS:
            layer = name.removesuffix(first)
            names = [layer + piece.format(whole) for piece in pieces]
            if name.endswith(first) and all(hasattr(result.get(each), "shape") for each in names):
                result[layer + whole] = InPieces(tuple(map(result.pop, names)), _FORMS[pieces])
    return result
