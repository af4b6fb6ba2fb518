"""Every layer of the `filter` kind as one plain convolution."""

from math import prod
from typing import NamedTuple

import numpy as np

from convspec.arithmetic.window import Window
from convspec.compiler.quantise.layers import FusedLayer, spare_channels
from convspec.graph import Node, ops
from convspec.graph.ops import Filtering, Scaling
from convspec.support.arrays import Array, Weights, filters_of, per_channel
from convspec.weights.folding import scale_and_shift


class Filters(NamedTuple):
    """`weight` is [out, in / groups, *kernel]; a linear layer has no kernel and no windows.

    A transposed convolution gives each position a patch of `phases` cells, as channels: the
    phase is the outer index of `out`, and the channel the inner one. `crop` is what to drop from
    the start of each axis once the patches are laid side by side.
    """

    weight: Array
    bias: Array
    groups: int
    windows: tuple[Window, ...]
    phases: tuple[int, ...] = ()
    crop: tuple[int, ...] = ()

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.weight.shape[:2] == (self.groups, 1)

    def for_each_phase(self, values: Array) -> Array:
        return np.tile(values, prod(self.phases))


def as_filters(layer: FusedLayer, weights: Weights) -> Filters:
    """A stem's spare channels come last."""
    node, op = layer.node, layer.node.op
    if not isinstance(op, Filtering):
        return scaling(node, *(scale_and_shift(op, weights) if isinstance(op, Scaling) else (1, 0)))
    weight, bias = filters_of(op, weights)
    bias = np.zeros(node.shape[0], np.float32) if bias is None else bias
    if isinstance(op, ops.Linear):
        return Filters(weight, bias, 1, ())
    if isinstance(op, ops.ConvTranspose):
        return _polyphase(node, op, weight, bias)
    if spare := spare_channels(layer):
        scale, shift = np.ones(1), np.zeros(1)
        if layer.before and isinstance(layer.before.op, Scaling):
            scale, shift = scale_and_shift(layer.before.op, weights)
        of_ones = np.sum(weight * per_channel(shift, weight.ndim), 1, keepdims=True) / spare
        weight = np.hstack([weight * per_channel(scale, weight.ndim), of_ones.repeat(spare, 1)])
    return Filters(weight, bias, op.groups, op.windows)


def scaling(node: Node, scale: Array | float, shift: Array | float) -> Filters:
    """x * scale + shift, as a depthwise convolution."""
    channels, rank = node.shape[0], len(node.shape) - 1
    weight = np.full(channels, scale, np.float32).reshape(channels, 1, *[1] * rank)
    return Filters(weight, np.full(channels, shift, np.float32), channels, (Window(1),) * rank)


def _polyphase(node: Node, op: ops.ConvTranspose, weight: Array, bias: Array) -> Filters:
    """No runtime has an int8 transposed convolution. Cell `j * stride + phase` of its result is
    the sum over t of x[j - t] * weight[t * stride + phase], which is a convolution in j."""
    inputs, outputs = weight.shape[:2]
    phases, taps, windows, crop = [], [], [], []
    axes = zip(op.windows, op.output_padding, node.operands[0].dims[1:], strict=True)
    for window, extra, size in axes:
        # A lone cell has no neighbour to overlap with, so its whole kernel is one patch.
        stride = window.span if size.value == 1 and not size.dynamic else window.stride
        count = -(-window.span // stride)
        extra = window.largest_output_padding if len(node.inputs) > 1 else extra
        skipped = min(window.before // stride, count - 1)
        beyond = max(-(-(window.span - window.after + extra) // stride) - 1, 0)
        phases.append(stride)
        taps.append(count)
        windows.append(Window(count, before=count - 1 - skipped, after=beyond))
        crop.append(window.before - skipped * stride)
    spread = np.zeros((inputs, outputs, *np.multiply(taps, phases)), np.float32)
    places = [slice(0, each.span, each.dilation) for each in op.windows]
    spread[:, :, *places] = weight
    split = spread.reshape(inputs, outputs, *np.ravel([taps, phases], "F"))
    tap_axes, phase_axes = range(2, split.ndim, 2), range(3, split.ndim, 2)
    gathered = np.flip(split, tuple(tap_axes)).transpose(*phase_axes, 1, 0, *tap_axes)
    return Filters(
        gathered.reshape(-1, inputs, *taps),
        np.tile(bias, prod(phases)),
        1,
        tuple(windows),
        tuple(phases),
        tuple(crop),
    )
