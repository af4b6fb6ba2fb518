"""Convolution, pooling and padding. What PyTorch's own options cannot say becomes a step apart."""

from collections.abc import Sequence
from math import inf, prod
from typing import Any

from convspec.arithmetic.window import PadMode, Window
from convspec.backends.torch.calls import CallCode, Step, Value, borrowed, channels, compact, option
from convspec.graph import FixedFilter, Node, ops

_PADS = {
    "zeros": "Zero",
    "reflect": "Reflection",
    "replicate": "Replication",
    "circular": "Circular",
}


def pad(amounts: Sequence[tuple[int, int]], mode: PadMode = "zeros", value: float = 0) -> CallCode:
    sides = [side for pair in reversed(amounts) for side in pair]
    listed = CallCode("", *(Value("padding", side) for side in sides))
    amount = Value("padding", sides[0]) if len(set(sides)) == 1 else listed
    if value:
        return CallCode(f"nn.ConstantPad{len(amounts)}d", amount, Value("value", value))
    return CallCode(f"nn.{_PADS[mode]}Pad{len(amounts)}d", amount)


def conv(node: Node, op: ops.Conv, tied: bool) -> list[Step]:
    mode = op.padding_mode
    if _even(op.windows) and (mode == "zeros" or not tied):
        options = _window_options(op.windows, [each.before for each in op.windows])
        return _filter(node, op, tied, options, mode)
    options = _window_options(op.windows, [0])
    return [*_aside("pad", _padding(op.windows, mode)), *_filter(node, op, tied, options)]


def conv_transpose(node: Node, op: ops.ConvTranspose, tied: bool) -> list[Step]:
    if len(node.inputs) > 1:
        return _conv_transpose_like(node, op, tied)
    zeros, paddings, extras, cuts = zip(*map(_cropping, op.windows, op.output_padding), strict=True)
    options = [*_window_options(op.windows, paddings), option("output_padding", compact(extras), 0)]
    return [
        *_aside("pad", _optional_pad([(0, count) for count in zeros])),
        *_filter(node, op, tied, options),
        *_aside("crop", _optional_pad([(-start, -end) for start, end in cuts])),
    ]


def _cropping(window: Window, extra: int) -> tuple[int, int, int, tuple[int, int]]:
    """Zeros to add to the input, `padding`, `output_padding`, and what is then left to cut.

    A zero at the input's end lengthens the output by a stride, and changes none of its values.
    """
    end, largest = window.after - extra, window.largest_output_padding
    zeros = max(-((end + largest) // window.stride), 0)
    end += zeros * window.stride
    padding = min(window.before, end + largest)
    output_padding = max(padding - end, 0)
    return zeros, padding, output_padding, (window.before - padding, end + output_padding - padding)


def _conv_transpose_like(node: Node, op: ops.ConvTranspose, tied: bool) -> list[Step]:
    starts = [each.before for each in op.windows]
    if _even(op.windows) and all(each.dilation <= each.stride for each in op.windows) and not tied:
        (step,) = _filter(node, op, tied, _window_options(op.windows, starts))
        return [step._replace(call="{layer}({0}, output_size={1}.shape[2:])")]
    zeros = [-((each.after - each.largest_output_padding) // each.stride) for each in op.windows]
    crop = CallCode("CropLike", Value("start", tuple(starts)))
    return [
        *_aside("pad", _optional_pad([(0, max(count, 0)) for count in zeros])),
        *_filter(node, op, tied, _window_options(op.windows, [0])),
        Step("crop", crop, call="{layer}({0}, {1})", main=False),
    ]


def pool(op: ops.Pool) -> list[Step]:
    windows = op.windows
    callee, name = f"nn.{op.reduce.title()}Pool{len(windows)}d", f"{op.reduce}_pool"
    kernel = Value("kernel_size", compact([each.kernel for each in windows]))
    stride = option("stride", compact([each.stride for each in windows]), kernel.value)
    spacing = compact([each.dilation for each in windows])
    dilation = [option("dilation", spacing, 1)] if op.reduce == "max" else []
    if all(each.fits_a_pytorch_pool for each in windows):
        padding = option("padding", compact([each.before for each in windows]), 0)
        options = [option("ceil_mode", windows[0].ceil_mode, False)]
        if op.reduce == "avg":
            options.append(option("count_include_pad", op.count_include_pad, True))
        return [Step(name, CallCode(callee, kernel, stride, padding, *dilation, *options))]
    bare = CallCode(callee, kernel, stride, *dilation)
    with_overhang = [each._replace(after=each.after + each.overhang) for each in windows]
    if op.reduce == "max":
        return [*_aside("pad", _padding(with_overhang, value=-inf)), Step(name, bare)]
    counted, uncounted = None, _padding(with_overhang)
    if op.count_include_pad:
        counted = _padding(windows)
        uncounted = _optional_pad([(0, each.overhang) for each in windows])
    average = CallCode("AverageOfInput", uncounted, bare) if uncounted else bare
    return [*_aside("pad", counted), Step(name, average)]


def _filter(
    node: Node,
    op: ops.Conv | ops.ConvTranspose,
    tied: bool,
    options: list[Value],
    mode: PadMode = "zeros",
) -> list[Step]:
    rank, transposed = len(op.windows), isinstance(op, ops.ConvTranspose)
    name = "conv_transpose" if transposed else "conv"
    groups = Value("groups", op.groups, 1, keyword=True, family="channels")
    if tied and not isinstance(op.weight, FixedFilter):
        return [borrowed(f"{name}{rank}d", op.bias is not None, *options, groups)]
    module = CallCode(
        f"nn.ConvTranspose{rank}d" if transposed else f"nn.Conv{rank}d",
        channels("in_channels", node.inputs[0].shape[0]),
        channels("out_channels", node.shape[0]),
        Value("kernel_size", compact([each.kernel for each in op.windows])),
        *options,
        groups,
        option("bias", op.bias is not None and not tied, True),
        option("padding_mode", mode, "zeros"),
    )
    if isinstance(op.weight, FixedFilter):
        module = CallCode("with_fixed_weight", module, Value("weight", _nested(op.weight)))
    bias = Step("", function=f"{{0}} + {{layer}}.bias.view(-1{', 1' * rank})")
    return [Step(name, module), bias] if tied else [Step(name, module)]


def _nested(fixed: FixedFilter) -> list[Any]:
    """The filter as it was written: one kernel, or the whole array."""
    rows: list[Any] = [int(x) if x.is_integer() and abs(x) < 1e6 else x for x in fixed.values]
    shape = fixed.shape[2:] if len(rows) == prod(fixed.shape[2:]) else fixed.shape
    for length in reversed(shape[1:]):
        rows = [rows[start : start + length] for start in range(0, len(rows), length)]
    return rows


def _window_options(windows: Sequence[Window], padding: Sequence[int]) -> list[Value]:
    return [
        option("stride", compact([each.stride for each in windows]), 1),
        option("padding", compact(padding), 0),
        option("dilation", compact([each.dilation for each in windows]), 1),
    ]


def _even(windows: Sequence[Window]) -> bool:
    return all(each.before == each.after and not each.same_upper for each in windows)


def _padding(
    windows: Sequence[Window], mode: PadMode = "zeros", value: float = 0
) -> CallCode | None:
    if not any(each.same_upper for each in windows):
        return _optional_pad([each.padding for each in windows], mode, value)
    return CallCode(
        "SamePad",
        option("span", tuple(each.span for each in windows)),
        option("strides", tuple(each.stride for each in windows)),
        option("mode", "constant" if mode == "zeros" else mode, "constant"),
        option("value", value, 0),
    )


def _optional_pad(
    amounts: Sequence[tuple[int, int]], mode: PadMode = "zeros", value: float = 0
) -> CallCode | None:
    return pad(amounts, mode, value) if any(map(any, amounts)) else None


def _aside(name: str, module: CallCode | None) -> list[Step]:
    return [Step(name, module, main=False)] if module else []
