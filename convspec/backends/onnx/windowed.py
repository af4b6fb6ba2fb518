"""Convolution and pooling, spelt so that every runtime reads them alike.

- `auto_pad` and `ceil_mode` are never emitted: runtimes and shape inference disagree about both.
- A ConvTranspose's `pads` are even: onnxruntime's CUDA provider and OpenCV 4 take no others.
- Nor are `pads` uneven on a single axis, where OpenCV 4 uses the first for both ends.
- An average that counts its padding gets that from a Pad, as OpenCV 4 ignores `count_include_pad`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convspec.arithmetic.window import Window
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.shaping import Pads, pad
from convspec.backends.onnx.terms import Tensor, Term, vector
from convspec.graph import ops


def conv(emit: Emitter, x: Tensor, op: ops.Conv, weight: str, bias: str | None) -> str:
    amounts, y = padding(emit, x, op.windows), x.name
    if op.padding_mode != "zeros" or not _is_fixed(amounts):
        y, amounts = pad(emit, x, amounts, op.padding_mode), [(0, 0)] * x.rank
    elif _is_one_uneven_axis(amounts):
        y, amounts = _fusing_pad(emit, x, amounts), [(0, 0)]
    return emit("Conv", y, weight, bias, group=op.groups, **attributes(op.windows, amounts))


def conv_transpose(
    emit: Emitter,
    x: Tensor,
    op: ops.ConvTranspose,
    like: Tensor | None,
    weight: str,
    bias: str | None,
) -> str:
    """Output padding is just less cropping at the end. What is left of it past the last window may
    reach the stride, which ConvTranspose refuses, so then a Pad adds it."""
    extras: Sequence[int] = op.output_padding
    follows = like is not None and (x.is_dynamic or like.is_dynamic)
    if follows:
        extras = [window.largest_output_padding for window in op.windows]
    elif like:
        axes = zip(op.windows, x.dims[1:], like.dims[1:], strict=True)
        extras = [new.value - window.transposed_output(old.value) for window, old, new in axes]
    ends = [window.after - extra for window, extra in zip(op.windows, extras, strict=True)]
    crops = [(window.before, end) for window, end in zip(op.windows, ends, strict=True)]
    evens = [
        min(before, end + window.stride - 1)
        for window, (before, end) in zip(op.windows, crops, strict=True)
    ]
    if min(evens) >= 0:
        spare = [max(even - end, 0) for even, end in zip(evens, ends, strict=True)]
        cropped = {"output_padding": spare} | attributes(op.windows, [(n, n) for n in evens])
        y = emit("ConvTranspose", x.name, weight, bias, group=op.groups, **cropped)
        rest = zip(crops, evens, strict=True)
        y = _cut(emit, y, [(before - even, end - even) for (before, end), even in rest])
    else:
        uncropped = attributes(op.windows, [(0, 0)] * x.rank)
        y = emit("ConvTranspose", x.name, weight, group=op.groups, **uncropped)
        y = pad(emit, x._replace(name=y), [(0, max(-end, 0)) for end in ends])
        y = _cut(emit, y, crops)
        y = emit("Add", y, emit.reshape(bias, -1, *[1] * x.rank)) if bias else y
    if like and follows:
        stops = vector(emit, like.spatial(emit))
        y = emit("Slice", y, [0] * x.rank, stops, [*range(2, x.rank + 2)])
    return y


def _cut(emit: Emitter, x: str, crops: Sequence[tuple[int, int]]) -> str:
    """Crops each spatial axis. An amount below 0 counts as none."""
    if max(map(max, crops)) <= 0:
        return x
    stops = [-after if after > 0 else 2**62 for _, after in crops]
    return emit("Slice", x, [before for before, _ in crops], stops, [*range(2, len(crops) + 2)])


def pool(emit: Emitter, x: Tensor, op: ops.Pool) -> str:
    declared = padding(emit, x, op.windows)
    overhang = [
        (0, window.overhang if size.dynamic else max(-window.leftover(size.value), 0))
        for window, size in zip(op.windows, x.dims[1:], strict=True)
    ]
    whole = [
        (before, after + extra) if extra else (before, after)
        for (before, after), (_, extra) in zip(declared, overhang, strict=True)
    ]
    if op.reduce == "max":
        return _max_pool(emit, x, op.windows, whole)

    def average(y: str, amounts: Pads, counted: int = 0) -> str:
        return _pool_node(emit, "AveragePool", y, op.windows, amounts, count_include_pad=counted)

    if _is_fixed(whole) and not op.count_include_pad:
        return average(x.name, whole)
    if _is_fixed(whole) and not any(map(any, overhang)):
        return average(_fusing_pad(emit, x, whole), overhang, counted=1)
    y = average(pad(emit, x, declared), overhang)
    if op.count_include_pad:
        return y
    # The padding is only known at run time, so the share of real cells is worked out then.
    ones = emit("Expand", 1.0, vector(emit, [1, 1, *x.spatial(emit)]))
    return emit("Div", y, average(pad(emit, x._replace(name=ones), declared), overhang))


def _max_pool(emit: Emitter, x: Tensor, windows: Sequence[Window], amounts: Pads) -> str:
    y, pairs = x.name, zip(windows, amounts, strict=True)
    if not _is_fixed(amounts) or any(
        each >= window.kernel for window, pair in pairs for each in pair if isinstance(each, int)
    ):
        y, amounts = pad(emit, x, amounts, value=-np.inf), [(0, 0)] * x.rank
    y = _pool_node(emit, "MaxPool", y, windows, amounts)
    if any(
        each.dilation > 1 and (size.dynamic or size.value < each.dilation)
        for each, size in zip(windows, x.dims[1:], strict=True)
    ):
        # A dilated window can miss a short input, and onnxruntime then gives the lowest float.
        y = emit("Where", emit("Greater", y, np.finfo(np.float32).min), y, -np.inf)
    return y


def _pool_node(
    emit: Emitter, op_type: str, x: str, windows: Sequence[Window], amounts: Pads, **more: int
) -> str:
    if _is_one_uneven_axis(amounts):
        row = emit("Unsqueeze", x, [2])
        y = _pool_node(emit, op_type, row, [Window(1), *windows], [(0, 0), *amounts], **more)
        return emit("Squeeze", y, [2])
    return emit(op_type, x, **attributes(windows, amounts, op_type == "MaxPool"), **more)


def adaptive_pool(emit: Emitter, x: Tensor, op: ops.AdaptivePool) -> str:
    kind = "Max" if op.reduce == "max" else "Average"
    if set(op.size) == {1}:
        return emit(f"Global{kind}Pool", x.name)
    axes = list(zip(x.dims[1:], op.size, strict=True))
    if not any(size.dynamic or size.value % output for size, output in axes):
        kernel = [size.value // output for size, output in axes]
        if set(kernel) == {1}:
            return x.name
        return emit(f"{kind}Pool", x.name, kernel_shape=kernel, strides=kernel)
    y = x.name
    for axis, output in enumerate(op.size, 2):
        size, positions = x.size(emit, axis), Term(emit, np.arange(output)[:, None])
        starts, stops = positions * size / output, ((positions + 1) * size + (output - 1)) / output
        # Every window is gathered at the longest length; a short one repeats its last cell.
        cells = starts + ((size + (output - 1)) / output + 1).positions()
        windows = emit("Gather", y, cells.at_most(stops - 1).name, axis=axis)
        if op.reduce == "max":
            y = emit.reduce("ReduceMax", windows, [axis + 1], keep=False)
            continue
        inside = (stops - cells).at_least(0).at_most(1).to("float32")
        shares = inside / (stops - starts).to("float32")
        weighted = emit("Mul", windows, shares.reshape(output, -1, *[1] * (x.rank + 1 - axis)).name)
        y = emit.reduce("ReduceSum", weighted, [axis + 1], keep=False)
    return y


def padding(emit: Emitter, x: Tensor, windows: Sequence[Window]) -> Pads:
    """On a dynamic axis `same_upper` depends on the size, so the model works it out."""
    amounts: list[tuple[Term | int, Term | int]] = []
    for axis, (window, size) in enumerate(zip(windows, x.dims[1:], strict=True), 2):
        if window.same_upper and size.dynamic and window.span > 1:
            spare = (x.size(emit, axis) - 1) % window.stride
            total = (Term(emit, [window.span - 1]) - spare).at_least(0)
            before = total / 2
            amounts.append((before, total - before))
        else:
            amounts.append(window.at(size.value).padding)
    return amounts


def _fusing_pad(emit: Emitter, x: Tensor, amounts: Pads) -> str:
    """A Pad that onnxruntime merges into the node after it, so that it costs nothing."""
    if not any(map(any, amounts)):
        return x.name
    befores, afters = zip(*amounts, strict=True)
    return emit("Pad", x.name, [0, 0, *befores, 0, 0, *afters])


def _is_one_uneven_axis(amounts: Pads) -> bool:
    return len(amounts) == 1 and amounts[0][0] != amounts[0][1]


def _is_fixed(amounts: Pads) -> bool:
    return all(isinstance(each, int) for pair in amounts for each in pair)


def attributes(windows: Sequence[Window], amounts: Pads, dilated: bool = True) -> dict[str, Any]:
    befores, afters = zip(*amounts, strict=True)
    return {
        "kernel_shape": [window.kernel for window in windows],
        "strides": [window.stride for window in windows],
        "pads": [*befores, *afters],
    } | ({"dilations": [window.dilation for window in windows]} if dilated else {})
