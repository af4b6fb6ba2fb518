"""Convolution and pooling, all from one view of the input's windows."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convspec.arithmetic.window import Window, adaptive_window
from convspec.backends.numpy.shaping import pad
from convspec.graph import ops
from convspec.support.arrays import Array

#: Windows are copied out this many values at a time, which bounds memory and suits the cache.
_VALUES_AT_ONCE = 2**21


def channels_innermost(weight: Array, dtype: np.dtype[Any]) -> Array:
    """The same filters, stored so that `conv` can read them as a matrix without a copy."""
    if weight.ndim < 3:
        return weight.astype(dtype, copy=False)
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(weight, 1, -1), dtype), -1, 1)


def patches(padded: Array, windows: Sequence[Window]) -> Array:
    """A view of every window: [batch, *output, *kernel, channels]."""
    spans, axes = [window.span for window in windows], tuple(range(2, padded.ndim))
    view = sliding_window_view(padded, spans, axes)
    steps = [window.stride for window in windows] + [window.dilation for window in windows]
    return np.moveaxis(view[:, :, *(slice(None, None, step) for step in steps)], 1, -1)


def conv(x: Array, weight: Array, op: ops.Conv) -> Array:
    """For each group, the windows as rows times the filters as columns."""
    windows = list(map(Window.at, op.windows, x.shape[2:]))
    view = patches(pad(x, [each.padding for each in windows], op.padding_mode), windows)
    rank, channels = len(windows), len(weight)
    if op.groups == x.shape[1] == channels:
        positions, taps = "abc"[:rank], "ijk"[:rank]
        kernels = np.ascontiguousarray(np.moveaxis(weight[:, 0], 0, -1))
        sums: Array = np.einsum(f"n{positions}{taps}z,{taps}z->n{positions}z", view, kernels)
        return np.moveaxis(sums, -1, 1)
    filters = np.moveaxis(weight, 1, -1).reshape(op.groups, channels // op.groups, -1)
    y = np.empty((*view.shape[: rank + 1], channels), x.dtype)
    step = max(_VALUES_AT_ONCE // prod(view.shape[2:]), 1)
    for sample, start in np.ndindex(len(x), -(-view.shape[1] // step)):
        part = np.s_[sample, start * step : (start + 1) * step]
        grouped = view[part].reshape(*view[part].shape[:-1], op.groups, -1)
        rows = np.moveaxis(grouped, -2, 0).reshape(op.groups, -1, filters.shape[2])
        results = y[part].reshape(-1, op.groups, filters.shape[1]).swapaxes(0, 1)
        np.matmul(rows, filters.swapaxes(1, 2), out=results)
    return np.moveaxis(y, -1, 1)


def conv_transpose(
    x: Array, weight: Array, op: ops.ConvTranspose, like: Sequence[int] | None
) -> Array:
    """Each input value adds a scaled kernel to the output; then the padding is cropped."""
    sizes = x.shape[2:]
    outputs = like or list(map(Window.transposed_output, op.windows, sizes, op.output_padding))
    axes = list(zip(op.windows, sizes, outputs, strict=True))
    uncropped = [max(window.extent(size), window.before + output) for window, size, output in axes]
    y = np.zeros((len(x), *uncropped, weight.shape[1] * op.groups), x.dtype)
    rows = np.moveaxis(x, 1, -1).reshape(-1, op.groups, x.shape[1] // op.groups).swapaxes(0, 1)
    for tap in np.ndindex(weight.shape[2:]):
        added = rows @ weight[:, :, *tap].reshape(op.groups, -1, weight.shape[1])
        places = [
            slice(at * window.dilation, at * window.dilation + size * window.stride, window.stride)
            for at, (window, size, _) in zip(tap, axes, strict=True)
        ]
        y[:, *places] += added.swapaxes(0, 1).reshape(len(x), *sizes, -1)
    kept = [slice(window.before, window.before + output) for window, _, output in axes]
    return np.moveaxis(y[:, *kept], -1, 1)


def pool(x: Array, op: ops.Pool) -> Array:
    windows = list(map(Window.at, op.windows, x.shape[2:]))
    declared = [window.padding for window in windows]
    overhang = [(0, window.overhang) for window in windows]

    def reduce(ufunc: np.ufunc, values: Array, padding: float, beyond: float) -> Array:
        view = patches(pad(pad(values, declared, value=padding), overhang, value=beyond), windows)
        taps = (view[..., *tap, :] for tap in np.ndindex(*(window.kernel for window in windows)))
        result: Array = next(taps).copy()
        for tap in taps:
            ufunc(result, tap, out=result)
        return np.moveaxis(result, -1, 1)

    if op.reduce == "max":
        return reduce(np.maximum, x, -np.inf, -np.inf)
    counts = reduce(np.add, np.ones((1, 1, *x.shape[2:]), x.dtype), op.count_include_pad, 0)
    return np.divide(reduce(np.add, x, 0, 0), counts)


def adaptive_pool(x: Array, op: ops.AdaptivePool) -> Array:
    """A window is a box, so its mean or its largest value can be taken one axis at a time."""
    reduce = np.max if op.reduce == "max" else np.mean
    for axis, (size, output) in enumerate(zip(x.shape[2:], op.size, strict=True), 2):
        windows = (adaptive_window(position, size, output) for position in range(output))
        parts = (x[*[slice(None)] * axis, each.start : each.stop] for each in windows)
        x = np.stack([reduce(part, axis) for part in parts], axis)
    return x
