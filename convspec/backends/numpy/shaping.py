"""Padding, cropping, resizing and rearranging."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal

import numpy as np

from convspec.arithmetic.window import PadMode, crop_start
from convspec.graph import ops
from convspec.graph.ops.shaping import SMALL_IMAGE, cubic_weights, rounded_scale
from convspec.support.arrays import Array

_NUMPY_MODES: dict[str, Literal["reflect", "edge", "wrap"]] = {
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


def pad(
    x: Array, amounts: Sequence[tuple[int, int]], mode: PadMode = "zeros", value: float = 0
) -> Array:
    """The result has its channels innermost in memory, where the windows want them."""
    if not any(map(any, amounts)):
        return x
    x = np.moveaxis(x, 1, -1)
    if mode != "zeros":
        return np.moveaxis(np.pad(x, [(0, 0), *amounts, (0, 0)], _NUMPY_MODES[mode]), -1, 1)
    axes = list(zip(x.shape[1:-1], amounts, strict=True))
    padded = np.full(
        (len(x), *(size + sum(pair) for size, pair in axes), x.shape[-1]), value, x.dtype
    )
    padded[:, *(slice(before, before + size) for size, (before, _) in axes)] = x
    return np.moveaxis(padded, -1, 1)


def crop(x: Array, sizes: Sequence[int]) -> Array:
    starts = map(crop_start, x.shape[2:], sizes)
    return x[:, :, *(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))]


def resize(x: Array, op: ops.Resize, sizes: Sequence[int] | None) -> Array:
    """One axis at a time. Places are worked out in float32, as PyTorch's are, index for index."""
    scales = op.scale or (0,) * (x.ndim - 2)
    outputs = sizes or [int(size * scale) for size, scale in zip(x.shape[2:], scales, strict=True)]
    for axis, (size, scale, output) in enumerate(zip(x.shape[2:], scales, outputs, strict=True), 2):
        whole = op.mode == "nearest" and rounded_scale(scale, len(outputs))
        if whole and output == whole * size and sum(outputs) <= SMALL_IMAGE:
            scale = whole
        ratio = np.float32(1 / scale) if scale else np.float32(size) / np.float32(output)
        positions = np.arange(output, dtype=np.float32)
        if op.mode == "nearest":
            x = x.take(np.minimum((positions * ratio).astype(int), size - 1), axis)
        elif output != size or op.mode == "cubic":
            if op.align_corners:
                places = positions * (np.float32(size - 1) / np.float32(max(output - 1, 1)))
            else:
                # PyTorch multiplies and subtracts with one rounding.
                places = ((positions + 0.5).astype(np.float64) * ratio - 0.5).astype(np.float32)
            x = _blended(x, axis, places, op.mode == "cubic")
    return x


def _blended(x: Array, axis: int, places: Array, cubic: bool) -> Array:
    """The values between cells. Beyond the border, the edge repeats."""
    below = np.floor(places)
    share = (places - below).astype(x.dtype).reshape(-1, *[1] * (x.ndim - 1 - axis))
    weights = cubic_weights(share) if cubic else {0: 1 - share, 1: share}
    terms = (
        x.take(below.astype(int) + offset, axis, mode="clip") * weight
        for offset, weight in weights.items()
    )
    return np.asarray(reduce(np.add, terms))


def pixel_shuffle(x: Array, factor: int) -> Array:
    sizes = x.shape[2:]
    rank = len(sizes)
    blocks = x.reshape(len(x), -1, *[factor] * rank, *sizes)
    interleaved = np.moveaxis(blocks, range(2, 2 + rank), range(3, 2 + 2 * rank, 2))
    return interleaved.reshape(len(x), -1, *(size * factor for size in sizes))


def pixel_unshuffle(x: Array, factor: int) -> Array:
    sizes = [size // factor for size in x.shape[2:]]
    rank = len(sizes)
    interleaved = x.reshape(*x.shape[:2], *(part for size in sizes for part in (size, factor)))
    blocks = np.moveaxis(interleaved, range(3, 2 + 2 * rank, 2), range(2, 2 + rank))
    return blocks.reshape(len(x), -1, *sizes)


def channel_shuffle(x: Array, groups: int) -> Array:
    return x.reshape(len(x), groups, -1, *x.shape[2:]).swapaxes(1, 2).reshape(x.shape)
