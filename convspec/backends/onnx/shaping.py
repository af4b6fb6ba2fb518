"""Padding, cropping, resizing and rearranging."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from convspec.arithmetic.window import PadMode
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.terms import Tensor, Term, vector
from convspec.graph import ops
from convspec.graph.ops.shaping import (
    SMALL_IMAGE,
    cubic_weights,
    float_ratio_is_exact,
    rounded_scale,
)

#: The cells to add before and after each spatial axis.
Pads = Sequence[tuple[Term | int, Term | int]]
#: A stop for Slice, which clamps it to the axis.
END = int(np.iinfo(np.int64).max)
_ONNX_MODES = {"reflect": "reflect", "replicate": "edge"}
#: Resize rounds a position differently from PyTorch, by up to 1e-7 of it. On a longer axis than
#: this, and so on audio, that shows in the values.
_LONGEST_BLENDED = 512


def pad(emit: Emitter, x: Tensor, amounts: Pads, mode: PadMode = "zeros", value: float = 0) -> str:
    if not any(map(any, amounts)):
        return x.name
    if mode == "circular":
        return _wrap(emit, x, amounts)
    befores, afters = zip(*amounts, strict=True)
    pads = vector(emit, [0, 0, *befores, 0, 0, *afters])
    if mode != "zeros":
        return emit("Pad", x.name, pads, mode=_ONNX_MODES[mode])
    # onnxruntime merges a Pad of +0.0 into a pool that follows, which changes the result.
    return emit("Pad", x.name, pads, float(value) or -0.0)


def _wrap(emit: Emitter, x: Tensor, amounts: Pads) -> str:
    """Pad's own wrap mode needs opset 19."""
    y = x.name
    for axis, (before, after) in enumerate(amounts, 2):
        size = x.size(emit, axis)
        head = [emit("Slice", y, (size - before).name, size.name, [axis])] if before else []
        tail = [emit("Slice", y, [0], vector(emit, [after]), [axis])] if after else []
        y = emit("Concat", *head, y, *tail, axis=axis) if head or tail else y
    return y


def crop(emit: Emitter, x: Tensor, op: ops.Crop, like: Tensor | None) -> str:
    wanted = like.spatial(emit) if like else [Term(emit, [size]) for size in op.size or ()]
    starts = [(size - target) / 2 for size, target in zip(x.spatial(emit), wanted, strict=True)]
    stops = [start + target for start, target in zip(starts, wanted, strict=True)]
    return emit("Slice", x.name, vector(emit, starts), vector(emit, stops), [*range(2, x.rank + 2)])


def resize(
    emit: Emitter, x: Tensor, op: ops.Resize, like: Tensor | None, outputs: Sequence[int]
) -> str:
    """Resize where it gives PyTorch's values at every size, and Gather where it does not."""
    sizes, scales = x.spatial(emit), op.scale
    if not scales and not x.is_dynamic and not (like and like.is_dynamic):
        scales = tuple(new / old.value for new, old in zip(outputs, x.dims[1:], strict=True))
    whole = scales is not None and all(map(float.is_integer, scales))
    if op.mode == "nearest":
        native = whole and all(map(float_ratio_is_exact, scales or ()))
        attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    else:
        doubles = whole and all(int(each).bit_count() == 1 for each in scales or ())
        exact = doubles and not op.align_corners
        short = x.rank > 1 and all(size.value <= _LONGEST_BLENDED for size in x.dims[1:])
        # onnxruntime's cubic Resize is several times slower than Gather, and can fail to shrink.
        native = op.mode == "linear" and (exact or (short and (whole or not op.scale)))
        placing = "align_corners" if op.align_corners else "half_pixel"
        attributes = {"coordinate_transformation_mode": placing}
    attributes["mode"] = op.mode
    if native and whole:
        return _resize_node(emit, x, scales, None, attributes)
    if op.scale:
        axes = zip(sizes, op.scale, strict=True)
        targets = [(size.to("float64") * scale).to("int64") for size, scale in axes]
    else:
        targets = like.spatial(emit) if like else [Term(emit, [size]) for size in outputs]
    if native:
        return _resize_node(emit, x, None, targets, attributes)
    y = x.name
    # Gather is slowest along the last axis, so that goes where the tensor is smallest.
    grows = outputs[-1] > x.dims[-1].value
    for index, size in reversed([*enumerate(sizes)]) if grows else enumerate(sizes):
        y = _resample(emit, y, op, index, size, targets)
    return y


def _resize_node(
    emit: Emitter,
    x: Tensor,
    scales: Sequence[float] | None,
    sizes: list[Term] | None,
    attributes: dict[str, str],
) -> str:
    """onnxruntime blends over two or three axes only, so a single one gets a partner."""
    lone = x.rank == 1
    y = emit("Unsqueeze", x.name, [2]) if lone else x.name
    if scales:
        y = emit("Resize", y, None, [1.0] * (2 + lone) + [*scales], **attributes)
    else:
        leading = Term(emit, emit("Gather", emit("Shape", y), [*range(2 + lone)]))
        y = emit("Resize", y, None, None, vector(emit, [leading, *(sizes or ())]), **attributes)
    return emit("Squeeze", y, [2]) if lone else y


def _resample(
    emit: Emitter, x: str, op: ops.Resize, index: int, size: Term, targets: Sequence[Term]
) -> str:
    """One axis, at the places that PyTorch works out in float32."""
    rank, target = len(targets), targets[index]
    positions, last = target.positions().to("float32"), size - 1
    if op.scale:
        ratio = Term(emit, 1 / op.scale[index], "float32")
    else:
        ratio = size.to("float32") / target.to("float32")
    if op.mode == "nearest":
        if op.scale and (whole := rounded_scale(op.scale[index], rank)):
            excess = (targets[0] + targets[1] - SMALL_IMAGE).at_least(0)
            as_written = (target - size * whole + excess).at_most(1).to("float32")
            ratio = as_written * ratio - (as_written - 1) / whole
        return emit("Gather", x, (positions * ratio).to("int64").at_most(last).name, axis=index + 2)
    if op.align_corners:
        places = positions * (last.to("float32") / (target - 1).at_least(1).to("float32"))
        if op.mode == "cubic":
            return _cubic(emit, x, index, places, last)
    else:
        # PyTorch multiplies and subtracts with one rounding.
        centres = ((positions + 0.5).to("float64") * ratio.to("float64") - 0.5).to("float32")
        if op.mode == "cubic":
            return _cubic(emit, x, index, centres, last)
        # It copies an axis whose size stays the same, whatever the scale.
        changes = ((target - size) * (target - size)).at_most(1).to("float32")
        places = centres.at_least(0) * changes - positions * (changes - 1)
    below = places.to("int64").at_most(last)
    share = (places - below.to("float32")).reshape(-1, *[1] * (rank - 1 - index))
    low, high = (
        emit("Gather", x, cells.name, axis=index + 2)
        for cells in (below, (below + 1).at_most(last))
    )
    return emit("Add", low, emit("Mul", emit("Sub", high, low), share.name))


def _cubic(emit: Emitter, x: str, index: int, places: Term, last: Term) -> str:
    """One axis of an image. A cast rounds towards zero, and no place is below -1."""
    below = (places.to("float64") + 1).to("int64") - 1
    share = (places - below.to("float32")).reshape(-1, *[1] * (1 - index))
    terms = []
    for offset, weight in cubic_weights(share).items():
        cells = (below + offset).at_least(0).at_most(last)
        terms.append(emit("Mul", emit("Gather", x, cells.name, axis=index + 2), weight.name))
    return reduce(partial(emit, "Add"), terms)


def pixel_shuffle(emit: Emitter, x: Tensor, factor: int) -> str:
    if x.rank == 2:
        return emit("DepthToSpace", x.name, blocksize=factor, mode="CRD")
    sizes, channels = x.spatial(emit), x.dims[0].value // factor**x.rank
    blocks = emit("Reshape", x.name, vector(emit, [0, channels, *[factor] * x.rank, *sizes]))
    order = (axis for index in range(2, x.rank + 2) for axis in (index + x.rank, index))
    y = emit.transpose(blocks, 0, 1, *order)
    return emit("Reshape", y, vector(emit, [0, channels, *(size * factor for size in sizes)]))


def pixel_unshuffle(emit: Emitter, x: Tensor, factor: int) -> str:
    sizes, channels = [size / factor for size in x.spatial(emit)], x.dims[0].value
    parts = [part for size in sizes for part in (size, Term(emit, [factor]))]
    split = emit("Reshape", x.name, vector(emit, [0, channels, *parts]))
    blocks = emit.transpose(split, 0, 1, *range(3, 2 * x.rank + 2, 2), *range(2, 2 * x.rank + 2, 2))
    return emit("Reshape", blocks, vector(emit, [0, channels * factor**x.rank, *sizes]))


def channel_shuffle(emit: Emitter, x: Tensor, groups: int) -> str:
    return emit("Gather", x.name, np.arange(x.dims[0].value).reshape(groups, -1).T.ravel(), axis=1)
