"""Activations and normalisations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convspec.graph import ops
from convspec.support.arrays import Array


def _erf(x: Array) -> Array:
    """NumPy has none. Slices bound the memory that Python's floats take."""
    flat = x.ravel()
    parts = np.array_split(flat, flat.size // 2**16 + 1)
    values = [np.fromiter(map(math.erf, part.tolist()), x.dtype, part.size) for part in parts]
    return np.concatenate(values).reshape(x.shape)


def _log_softmax(x: Array) -> Any:
    shifted = x - x.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


_FUNCTIONS: dict[str, Callable[[Array], Any]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.clip(x, 0, np.inf),
    "relu6": lambda x: np.clip(x, 0, 6),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "hard_sigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "abs": np.abs,
    "softmax": lambda x: np.exp(_log_softmax(x)),
    "log_softmax": _log_softmax,
    "l2_norm": lambda x: x / np.maximum(np.sqrt((x * x).sum(1, keepdims=True)), 1e-12),
}


def activation(x: Array, op: ops.Activation) -> Array:
    if op.function == "leaky_relu":
        return np.where(x >= 0, x, x * op.slope)
    return np.asarray(_FUNCTIONS[op.function](x))


def affine(x: Array, scale: Any, shift: Any) -> Array:
    y: Array = x * scale
    y += shift
    return y


def standardized(x: Array, axis: int, eps: float) -> Array:
    y: Array = (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)
    return y


def local_response_norm(x: Array, op: ops.LocalResponseNorm) -> Array:
    amounts = [(0, 0)] * x.ndim
    amounts[1] = (op.size // 2, (op.size - 1) // 2)
    mean_square = sliding_window_view(np.pad(x * x, amounts), op.size, axis=1).mean(-1)
    y: Array = x / (op.k + op.alpha * mean_square) ** op.beta
    return y
