"""Activations, reductions and normalisations."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convspec.graph import ops
from convspec.support.arrays import Array


def activation(x: Array, op: ops.Activation) -> Array:
    return np.asarray(op.definition.numpy(np, x, *op.call_arguments))


def reduction(x: Array, op: ops.Reduce) -> Any:
    axes = tuple(axis + 1 for axis in op.axes)
    if op.operation == "l2":
        return np.sqrt(np.square(x).sum(axes, keepdims=True))
    return getattr(x, op.operation)(axes, keepdims=True)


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
