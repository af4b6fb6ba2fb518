"""Padding, cropping, resizing and rearranging."""

from collections.abc import Sequence

import numpy as np

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.terms import Tensor, Term, vector
from convspec.graph import ops
from convspec.graph.ops.shaping import PadMode

Amounts = Sequence[tuple[Term | int, Term | int]]
_ONNX_MODES = {"reflect": "reflect", "replicate": "edge"}


def pad(
    emit: Emitter, x: Tensor, amounts: Amounts, mode: PadMode = "zeros", value: float = 0
) -> str:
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


def _wrap(emit: Emitter, x: Tensor, amounts: Amounts) -> str:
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
    sizes = x.spatial(emit)
    if op.scale:
        targets = (
            [
                (size.to("float64") * scale).to("int64")
                for size, scale in zip(sizes, op.scale, strict=True)
            ]
            if not all(map(float.is_integer, op.scale))
            else []
        )
    else:
        targets = like.spatial(emit) if like else [Term(emit, [size]) for size in outputs]
    scales = op.scale
    if not scales and all(term.known for term in (*sizes, *targets)):
        scales = tuple(
            output / size.value for output, size in zip(outputs, x.dims[1:], strict=True)
        )
    linear = {
        "mode": "linear",
        "coordinate_transformation_mode": "align_corners" if op.align_corners else "half_pixel",
    }
    if scales and all(map(float.is_integer, scales)):
        if op.mode == "linear":
            return _resize_node(emit, x, scales, None, linear)
        if all(_float_ratio_is_exact(scale) for scale in scales):
            nearest = {
                "mode": "nearest",
                "coordinate_transformation_mode": "asymmetric",
                "nearest_mode": "floor",
            }
            return _resize_node(emit, x, scales, None, nearest)
        targets = targets or [size * int(scale) for size, scale in zip(sizes, scales, strict=True)]
    if op.mode == "linear" and not op.scale:
        return _resize_node(emit, x, None, targets, linear)
    y = x.name
    for index, (size, target) in enumerate(zip(sizes, targets, strict=True)):
        y = _resample(emit, y, op, index, x.rank, size, target)
    return y


def _float_ratio_is_exact(scale: float) -> bool:
    """Whether multiplying by 1 / scale in float32, as PyTorch does, never falls short."""
    return float(np.float32(1 / scale)) * scale >= 1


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
    emit: Emitter, x: str, op: ops.Resize, index: int, rank: int, size: Term, target: Term
) -> str:
    """One axis, at the places that PyTorch works out in float32."""
    positions, last = target.positions().to("float32"), size - 1
    ratio = 1 / op.scale[index] if op.scale else size.to("float32") / target.to("float32")
    if op.mode == "nearest":
        return emit("Gather", x, (positions * ratio).to("int64").at_most(last).name, axis=index + 2)
    if op.align_corners:
        places = positions * (last.to("float32") / (target - 1).at_least(1).to("float32"))
    else:
        # PyTorch copies an axis whose size stays the same, whatever the scale.
        changes = ((target - size) * (target - size)).at_most(1).to("float32")
        places = ((positions + 0.5) * ratio - 0.5).at_least(0) * changes - positions * (changes - 1)
    below = places.to("int64").at_most(last)
    share = (places - below.to("float32")).reshape(-1, *[1] * (rank - 1 - index))
    low, high = (
        emit("Gather", x, cells.name, axis=index + 2)
        for cells in (below, (below + 1).at_most(last))
    )
    return emit("Add", low, emit("Mul", emit("Sub", high, low), share.name))


def pixel_shuffle(emit: Emitter, x: Tensor, factor: int) -> str:
    if x.rank == 2:
        return emit("DepthToSpace", x.name, blocksize=factor, mode="CRD")
    sizes, channels = x.spatial(emit), x.dims[0].value // factor**x.rank
    blocks = emit("Reshape", x.name, vector(emit, [0, channels, *[factor] * x.rank, *sizes]))
    order = (axis for index in range(2, x.rank + 2) for axis in (index + x.rank, index))
    return emit(
        "Reshape",
        emit.transpose(blocks, 0, 1, *order),
        vector(emit, [0, channels, *(size * factor for size in sizes)]),
    )


def pixel_unshuffle(emit: Emitter, x: Tensor, factor: int) -> str:
    sizes, channels = [size / factor for size in x.spatial(emit)], x.dims[0].value
    parts: list[Term | int] = [part for size in sizes for part in (size, Term(emit, [factor]))]
    split = emit("Reshape", x.name, vector(emit, [0, channels, *parts]))
    blocks = emit.transpose(split, 0, 1, *range(3, 2 * x.rank + 2, 2), *range(2, 2 * x.rank + 2, 2))
    return emit("Reshape", blocks, vector(emit, [0, channels * factor**x.rank, *sizes]))


def channel_shuffle(emit: Emitter, x: Tensor, groups: int) -> str:
    return emit("Gather", x.name, np.arange(x.dims[0].value).reshape(groups, -1).T.ravel(), axis=1)
