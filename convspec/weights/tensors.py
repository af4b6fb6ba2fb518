"""One saved tensor: whether it suits a parameter, and its values."""

from typing import Any

import numpy as np

from convspec.graph import Parameter
from convspec.support.arrays import Array
from convspec.weights.parametrisations import InPieces
from convspec.weights.reading import to_numpy

_REAL = ("bfloat16", "float16", "float32", "float64")


class UnusableError(Exception):
    """Its text continues a sentence that starts with the tensor's name."""


def shape_of(value: Any) -> tuple[int, ...]:
    return tuple(value.shape) if hasattr(value, "shape") else np.asarray(value, object).shape


def fits(value: Any, shape: tuple[int, ...]) -> bool:
    """A stored tensor may differ by trailing axes of size 1."""
    return _without_trailing_ones(shape_of(value)) == _without_trailing_ones(shape)


def same_values(first: Any, second: Any) -> bool:
    try:
        return first is second or np.array_equal(_as_float32(first), _as_float32(second))
    except UnusableError:
        return False


def values_for(parameter: Parameter, value: Any, transposed: bool) -> Array:
    """Float32 values of the parameter's shape. `transposed` weights have their outputs second."""
    array = _as_float32(value, transposed)
    if not np.isfinite(array).all():
        raise UnusableError("holds NaN or infinite values")
    if parameter.role == "variance" and array.min() < 0:
        raise UnusableError("holds a negative variance")
    return array.reshape(parameter.shape)


def _as_float32(value: Any, transposed: bool = False) -> Array:
    dtype = str(getattr(value, "dtype", "float64")).removeprefix("torch.")
    if "int" in dtype or dtype.startswith(("float8", "float6_", "float4")):
        raise UnusableError(f"is {dtype}, so it is quantised, and means nothing without its scale")
    if dtype not in _REAL and dtype not in (">f2", ">f4", ">f8"):
        raise UnusableError(f"is {dtype}, not a tensor of real numbers")
    if getattr(value, "is_meta", False):
        raise UnusableError("was saved from PyTorch's `meta` device, and so has no values")
    try:
        array = value.whole(int(transposed)) if isinstance(value, InPieces) else to_numpy(value)
        with np.errstate(over="ignore"):
            return np.asarray(array).astype(np.float32, casting="same_kind", copy=False)
    except (TypeError, ValueError, RuntimeError, IndexError):
        raise UnusableError("is not a tensor of real numbers") from None


def _without_trailing_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    while shape[-1:] == (1,):
        shape = shape[:-1]
    return shape
