"""Ops that move, add or drop values without a sliding window."""

from array import array
from collections.abc import Sequence
from fractions import Fraction
from math import prod
from typing import Any, Literal, TypeAlias

from convspec.arithmetic import reach
from convspec.arithmetic.size import Size, product
from convspec.arithmetic.window import PadMode, Window, crop_start
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import count, shape_text
from convspec.graph.ops.base import BaseOp, UnaryOp
from convspec.graph.rules import Dims, Rules, dims_text, need_divisible, need_spatial, values
from convspec.graph.space import GLOBAL, POINTWISE, Along, Space, shifted, sliding

SMALL_IMAGE = 128
ResizeMode: TypeAlias = Literal["nearest", "linear", "cubic"]
#: How many cells along an axis a resized value is made of.
_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}


class Flatten(UnaryOp):
    family = "shaping"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        return (product(inputs[0]),)

    def space(self, along: Along) -> Space:
        return GLOBAL


class Reshape(BaseOp):
    """With a second input, `shape` is followed by that one's spatial axes."""

    shape: tuple[int, ...]

    reads = "one_and_size"
    dtype = "float32"
    family = "shaping"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        total, known = product(inputs[0]), abs(prod(self.shape))
        free = total // known if -1 in self.shape else Size(1)
        taken = inputs[1][1:] if len(inputs) > 1 else ()
        wanted = product(taken) * known

        def explain() -> SpecError:
            message = (
                f"cannot reshape {dims_text(inputs[0])} to {shape_text(self.shape + values(taken))}"
            )
            relation = "which is not a multiple of" if -1 in self.shape else "not"
            note = f"the input has {count(total.value, 'value')}, {relation} {wanted.value:,}"
            return error("bad-reshape", message, notes=[note], option="like" if taken else "shape")

        rules.equal(total, free * wanted, explain)
        return (*(free if size == -1 else Size(size) for size in self.shape), *taken)

    def space(self, along: Along) -> Space:
        return Space("sized") if along.inputs[0] == along.result else GLOBAL


class Pad(UnaryOp):
    amounts: tuple[tuple[int, int], ...]
    mode: PadMode
    value: float

    family = "shaping"

    @property
    def keeps_zero(self) -> bool:
        return self.value == 0

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        channels, *sizes = inputs[0]
        windows = [Window(1, before=before, after=after) for before, after in self.amounts]
        for window, size in zip(windows, sizes, strict=True):
            need_room_to_pad(size, window, self.mode, rules, "amount")
        return (channels, *map(Window.output, windows, sizes))

    def space(self, along: Along) -> Space:
        before, after = self.amounts[along.axis]
        return sliding(Window(1, before=before, after=after), along.size, self.mode)


class Crop(BaseOp):
    """Centred. With no `size`, a second input gives it."""

    size: tuple[int, ...] | None

    reads = "one_and_size"
    dtype = "float32"
    family = "shaping"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        sizes, wanted = inputs[0][1:], _target(self.size, inputs)
        message = f"cannot crop {dims_text(sizes)} to {dims_text(wanted)}, which is larger"
        option = "size" if self.size else "like"
        for size, target in zip(sizes, wanted, strict=True):
            rules.at_least(size, target, lambda: error("input-too-small", message, option=option))
        return (inputs[0][0], *wanted)

    def space(self, along: Along) -> Space:
        return shifted(crop_start(along.size, along.output))


class Resize(BaseOp):
    """With no `scale` and no `size`, a second input gives the size."""

    scale: tuple[float, ...] | None
    size: tuple[int, ...] | None
    mode: ResizeMode
    align_corners: bool

    reads = "one_and_size"
    dtype = "float32"
    family = "upsampling"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        channels, *sizes = inputs[0]
        if self.mode == "cubic" and len(sizes) != 2:
            message = f"`cubic` needs 2 spatial axes, but its input is {dims_text(inputs[0])}"
            raise error("wrong-rank", message, "use `mode: linear`", option="mode")
        if self.scale is None:
            return (channels, *_target(self.size, inputs))
        outputs = []
        message = f"scaling {dims_text(tuple(sizes))} by {shape_text(self.scale)} leaves nothing"
        for size, scale in zip(sizes, self.scale, strict=True):
            ratio, output = as_ratio(scale), int(size.value * scale)
            # PyTorch floors a float product, which can fall just short of a whole number.
            falls_short = output < size.value * ratio // 1
            scaled = (size * ratio.numerator - falls_short) // ratio.denominator
            outputs.append(Size(output, scaled.formulas))
            rules.at_least(
                outputs[-1], 1, lambda: error("input-too-small", message, option="scale")
            )
        return (channels, *outputs)

    def space(self, along: Along) -> Space:
        size, output, taps = along.size, along.output, _TAPS[self.mode]
        if self.align_corners:
            ratio = Fraction(size - 1, output - 1) if output > 1 else Fraction(0)
            return Space("sized", reach.resampling(ratio, Fraction(0), taps))
        scale = as_ratio(self.scale[along.axis]) if self.scale else Fraction(output, size)
        if self.mode == "nearest":
            reading = reach.resampling(1 / scale, Fraction(0), taps)
        elif size != output or self.mode == "cubic":
            reading = reach.resampling(1 / scale, (1 / scale - 1) / 2, taps)
        else:
            reading = None
        # At any other scale, float32 rounding moves the cells read as the position grows.
        whole = scale.denominator == 1 and (taps > 1 or float_ratio_is_exact(scale.numerator))
        is_local = self.scale and (whole or scale.numerator == 1)
        return Space("local" if is_local else "sized", reading)


class PixelShuffle(UnaryOp):
    factor: int

    family = "upsampling"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        need_spatial(inputs[0])
        channels, cells = rules.fixed(inputs[0][0]), self.factor ** (len(inputs[0]) - 1)
        need_divisible(channels, cells, "channels", "factor")
        return (Size(channels // cells), *(size * self.factor for size in inputs[0][1:]))

    def space(self, along: Along) -> Space:
        return Space("local", reach.transposed(Window(self.factor, self.factor)))


class PixelUnshuffle(UnaryOp):
    factor: int

    family = "shaping"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        need_spatial(inputs[0])
        channels, sizes = rules.fixed(inputs[0][0]), inputs[0][1:]
        outputs = [size // self.factor for size in sizes]
        message = f"{dims_text(sizes)} does not divide by {self.factor}"
        for size, output in zip(sizes, outputs, strict=True):
            rules.equal(
                size, output * self.factor, lambda: error("not-divisible", message, option="factor")
            )
        return (Size(channels * self.factor ** len(sizes)), *outputs)

    def space(self, along: Along) -> Space:
        return sliding(Window(self.factor, self.factor), along.size)


class ChannelShuffle(UnaryOp):
    groups: int

    family = "shaping"
    keeps_zero = True

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        need_divisible(rules.fixed(inputs[0][0]), self.groups, "channels", "groups")
        return inputs[0]

    def space(self, along: Along) -> Space:
        return POINTWISE


def as_ratio(scale: float) -> Fraction:
    """The fraction that a written scale stands for, such as 1/3 for 0.3333333333333333."""
    return Fraction(scale).limit_denominator(10**9) or Fraction(scale)


def float_ratio_is_exact(scale: float) -> bool:
    """Whether multiplying by 1 / scale in float32, as PyTorch does, never falls short."""
    return array("f", [1 / scale])[0] * scale >= 1


def rounded_scale(scale: float, rank: int) -> int | None:
    """The whole scale that PyTorch's nearest mode may use in place of a fractional one.

    It does so for an image of up to `SMALL_IMAGE` rows and columns together, on an axis that comes
    out exactly as long as it was, or twice as long.
    """
    return int(scale) if rank == 2 and 1 < scale < 3 and scale != 2 else None


def cubic_weights(share: Any) -> dict[int, Any]:
    """For a place `share` past a cell, the weight of each cell by its offset from that one.
    The kernel is Keys's, with PyTorch's coefficient."""
    a, rest = -0.75, share * -1 + 1
    return {
        -1: share * rest * rest * a,
        0: (share * (a + 2) - (a + 3)) * share * share + 1,
        1: (rest * (a + 2) - (a + 3)) * rest * rest + 1,
        2: rest * share * share * a,
    }


def need_room_to_pad(
    size: Size, window: Window, mode: PadMode, rules: Rules, option: str = "padding"
) -> None:
    """Reflecting and wrapping copy from the input, and go round it at most once."""
    if mode not in ("reflect", "circular"):
        return
    edge = int(mode == "reflect")

    def explain() -> SpecError:
        amount = max(window.at(size.value).before, window.at(size.value).after)
        message = (
            f"{mode} padding of {amount} needs a size of at least {amount + edge}, not {size.value}"
        )
        return error("input-too-small", message, option=option)

    if window.same_upper:
        # The larger side is half of the total, so the padded extent is at most three sizes.
        rules.at_least((size - edge) * 3 + edge, window.extent(window.output(size)), explain)
    else:
        rules.at_least(size, max(window.before, window.after) + edge, explain)


def need_like_rank(source: Dims, like: Dims) -> None:
    if len(source) != len(like):
        message = f"cannot take the size of {dims_text(like)} for {dims_text(source)}"
        raise error(
            "wrong-rank", message, notes=["they differ in their number of axes"], option="like"
        )


def _target(size: tuple[int, ...] | None, inputs: Sequence[Dims]) -> Dims:
    if size:
        return tuple(map(Size, size))
    need_like_rank(*inputs)
    return inputs[1][1:]
