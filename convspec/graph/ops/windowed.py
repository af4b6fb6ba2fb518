"""Ops that slide a window over the spatial axes."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Literal

from convspec.arithmetic import reach
from convspec.arithmetic.size import Condition, Size
from convspec.arithmetic.window import PadMode, Window
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import shape_text
from convspec.graph.ops.base import BaseOp, UnaryOp
from convspec.graph.ops.shaping import need_like_rank, need_room_to_pad
from convspec.graph.parameter import FixedFilter, Parameter
from convspec.graph.rules import Dims, Rules, dims_text, need_spatial
from convspec.graph.space import GLOBAL, Along, Space, sliding


class Conv(UnaryOp):
    """The weight is [out, in / groups, *kernel]."""

    windows: tuple[Window, ...]
    groups: int
    weight: Parameter | FixedFilter
    bias: Parameter | None
    padding_mode: PadMode = "zeros"

    family = "convolution"
    needs_fixed_channels = True

    @property
    def keeps_zero(self) -> bool:
        return self.bias is None

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        sizes = inputs[0][1:]
        for window, size in zip(self.windows, sizes, strict=True):
            need_room_to_pad(size, window, self.padding_mode, rules)
        return (Size(self.weight.shape[0]), *_slide(self.windows, sizes, rules))

    def macs(self, source: tuple[int, ...], result: tuple[int, ...]) -> int:
        return prod(self.weight.shape) * prod(result[1:])

    def space(self, along: Along) -> Space:
        return sliding(self.windows[along.axis], along.size, self.padding_mode)


class ConvTranspose(BaseOp):
    """The weight is [in, out / groups, *kernel]. A second input, if any, gives the output's size,
    and `output_padding` is then unused."""

    windows: tuple[Window, ...]
    output_padding: tuple[int, ...]
    groups: int
    weight: Parameter | FixedFilter
    bias: Parameter | None

    reads = "one_and_size"
    dtype = "float32"
    family = "upsampling"
    needs_fixed_channels = True

    @property
    def keeps_zero(self) -> bool:
        return self.bias is None

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        axes = zip(self.windows, inputs[0][1:], self.output_padding, strict=True)
        sizes = tuple(window.transposed_output(size, extra) for window, size, extra in axes)
        if len(inputs) > 1:
            need_like_rank(*inputs)
            wanted = inputs[1][1:]
            for window, size, target in zip(self.windows, sizes, wanted, strict=True):
                condition = Condition(target, size, 0, window.largest_output_padding)
                rules.require(condition, partial(self._out_of_reach, sizes, wanted))
            sizes = wanted
        message = f"the padding crops all of the output, leaving {dims_text(sizes)}"
        for size in sizes:
            rules.at_least(size, 1, lambda: error("input-too-small", message, option="padding"))
        return (Size(self.weight.shape[1] * self.groups), *sizes)

    def _out_of_reach(self, sizes: Dims, wanted: Dims) -> SpecError:
        axes = zip(self.windows, sizes, strict=True)
        largest = shape_text(size.value + window.largest_output_padding for window, size in axes)
        message = f"this transposed convolution cannot give {dims_text(wanted)}"
        note = f"`output_padding` takes it from {dims_text(sizes)} up to {largest}"
        return error("skip-size-mismatch", message, notes=[note], option="like")

    def macs(self, source: tuple[int, ...], result: tuple[int, ...]) -> int:
        return prod(self.weight.shape) * prod(source[1:])

    def space(self, along: Along) -> Space:
        return Space("local", reach.transposed(self.windows[along.axis]))


class Pool(UnaryOp):
    """A max pool pads with -inf. An average never counts the overhang of ceil mode."""

    reduce: Literal["max", "avg"]
    windows: tuple[Window, ...]
    count_include_pad: bool = True

    family = "pooling"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        channels, *sizes = inputs[0]
        result = (channels, *_slide(self.windows, tuple(sizes), rules))
        plain = all(each.fits_a_pytorch_pool for each in self.windows)
        if self.reduce == "avg" and len(sizes) == 3 and plain:
            message = (
                f"a 3-D average pool needs an input as large as its kernel, not "
                f"{dims_text(tuple(sizes))}"
            )
            note = "PyTorch refuses this whatever the padding"
            for window, size in zip(self.windows, sizes, strict=True):
                rules.at_least(
                    size, window.kernel, lambda: error("input-too-small", message, notes=[note])
                )
        return result

    def space(self, along: Along) -> Space:
        return sliding(self.windows[along.axis], along.size)


class AdaptivePool(UnaryOp):
    """A global pool is this with every size 1."""

    reduce: Literal["max", "avg"]
    size: tuple[int, ...]

    family = "pooling"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        need_spatial(inputs[0])
        return (inputs[0][0], *map(Size, self.size))

    def space(self, along: Along) -> Space:
        if along.output == 1:
            return GLOBAL
        return Space("sized", reach.adaptive(along.size, along.output))


def _slide(windows: tuple[Window, ...], sizes: Dims, rules: Rules) -> Dims:
    outputs = tuple([window.output(size) for window, size in zip(windows, sizes, strict=True)])
    for size, output in zip(sizes, outputs, strict=True):
        if (output is not size and output.formulas != size.formulas) or output.value < 1:
            rules.at_least(output, 1, lambda: _kernel_too_large(windows, sizes))
    return outputs


def _kernel_too_large(windows: tuple[Window, ...], sizes: Dims) -> SpecError:
    kernel, notes = shape_text(window.kernel for window in windows), []
    if any(window.span != window.kernel for window in windows):
        notes.append(
            f"with its dilation the kernel spans {shape_text(each.span for each in windows)}"
        )
    if any(window.before or window.after for window in windows):
        axes = zip(windows, sizes, strict=True)
        padded = shape_text(size.value + window.before + window.after for window, size in axes)
        notes.append(f"with its padding the input is {padded}")
    message = f"the {kernel} kernel is larger than its {dims_text(sizes)} input"
    return error("kernel-too-large", message, notes=notes, option="kernel")
