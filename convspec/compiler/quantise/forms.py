"""Other arrangements of an int8 layer, which give the same integers and may be faster.

They suit onnxruntime's kernels, so only `--target cpu` tries them. Each works on codes with their
channels last: its outer transposes cancel with the runtime's own, and a reshape is then free.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from convspec.arithmetic.window import Window
from convspec.backends.onnx.emitter import Emitter
from convspec.compiler.quantise.filters import Filters
from convspec.compiler.quantise.layers import CHANNEL_GROUP, FusedLayer
from convspec.compiler.tuning.geometry import is_fixed, repeat_factors
from convspec.graph import Node


class Rearrangement(NamedTuple):
    """`before` takes the codes that are read, and the one that stands for zero."""

    name: str
    filters: Filters
    before: Callable[[Emitter, str, int], str]
    after: Callable[[Emitter, str], str]


def other_form(layer: FusedLayer, filters: Filters) -> Rearrangement | None:
    op, source = layer.node.op, layer.operands[0]
    if not filters.windows or getattr(op, "padding_mode", "zeros") != "zeros" or source.dynamic:
        return None
    sizes = source.shape[1:]
    windows = tuple(each.at(size) for each, size in zip(filters.windows, sizes, strict=True))
    filters = filters._replace(windows=windows)
    if len(sizes) == 3:
        return _as_planes(filters, sizes)
    return _folded_columns(filters, sizes)


def _folded_columns(filters: Filters, sizes: tuple[int, ...]) -> Rearrangement | None:
    """A strided stem has many taps of few channels. Neighbouring columns become more channels."""
    *others, window = filters.windows
    *leading, channels, taps = np.moveaxis(filters.weight, 1, -2).shape
    factor, rank = window.stride, len(sizes)
    if filters.groups > 1 or channels != CHANNEL_GROUP or window.dilation > 1:
        return None
    lead = -window.before % factor
    count, before = -(-(taps + lead) // factor), (window.before + lead) // factor
    after = window.output(sizes[-1]) - 1 + count - before - sizes[-1] // factor
    if factor == 1 or sizes[-1] % factor or after < 0:
        return None
    weight = np.zeros((*leading, count * factor, channels), np.int8)
    weight[..., lead : lead + taps, :] = np.moveaxis(filters.weight, 1, -1)
    weight = np.moveaxis(weight.reshape(*leading, count, factor * channels), -1, 1)

    def fold(emit: Emitter, x: str, zero: int) -> str:
        shape = [0] * rank + [sizes[-1] // factor, factor * channels]
        return channels_first(emit, emit.reshape(channels_last(emit, x, rank), *shape), rank)

    windows = (*others, Window(count, before=before, after=after))
    folded = filters._replace(weight=weight, windows=windows)
    return Rearrangement("columns folded into channels", folded, fold, lambda emit, y: y)


def _as_planes(filters: Filters, sizes: tuple[int, ...]) -> Rearrangement | None:
    """onnxruntime takes longer to find a 3-D window's cells than to multiply a few dozen channels.
    So each plane of the result is a 2-D convolution, of the planes that it reads with their rows
    interleaved."""
    (deep, down, across), (depth, height, width) = filters.windows, sizes
    outputs, inputs = filters.weight.shape[:2]
    if down.dilation > 1 or filters.weight[0, 0].size == 1:
        return None
    taps, planes, channels = deep.kernel, deep.output(depth), inputs * filters.groups

    def interleave(emit: Emitter, x: str, zero: int) -> str:
        rows = emit.reshape(channels_last(emit, x, 3), 0, depth * height, width * channels)
        if deep != Window(1):
            pads = [0, deep.before * height, 0, 0, deep.after * height, 0]
            read = np.array([deep._replace(before=0).taps(each) for each in range(planes)])
            order = emit("Add", read[:, None] * height, np.arange(height)[:, None])
            rows = emit("Gather", emit("Pad", rows, pads, np.uint8(zero)), order, axis=1)
        return channels_first(emit, emit.reshape(rows, -1, height * taps, width, channels), 2)

    def stack(emit: Emitter, y: str) -> str:
        shape = (-1, planes, down.output(height), across.output(width), outputs)
        return channels_first(emit, emit.reshape(channels_last(emit, y, 2), *shape), 3)

    rows = Window(down.kernel * taps, down.stride * taps, 1, down.before * taps, down.after * taps)
    weight = filters.weight.swapaxes(2, 3).reshape(outputs, inputs, -1, across.kernel)
    flat = filters._replace(weight=weight, windows=(rows, across))
    return Rearrangement("plane by plane", flat, interleave, stack)


def is_repetition(layer: FusedLayer) -> bool:
    return repeat_factors(layer.node) is not None and is_fixed(layer.node)


def repeated(emit: Emitter, x: str, node: Node) -> str:
    """A nearest upsampling. A Gather copies whole rows, where Resize takes each value alone."""
    axes = list(enumerate(zip(node.inputs[0].shape, node.shape, strict=True)))[1:]
    x = channels_last(emit, x, len(axes))
    for axis, (size, output) in reversed(axes):
        x = emit("Gather", x, np.arange(size).repeat(output // size), axis=axis)
    return channels_first(emit, x, len(axes))


def channels_last(emit: Emitter, x: str, rank: int) -> str:
    return emit.transpose(x, 0, *range(2, rank + 2), 1)


def channels_first(emit: Emitter, x: str, rank: int) -> str:
    return emit.transpose(x, 0, rank + 1, *range(1, rank + 1))
