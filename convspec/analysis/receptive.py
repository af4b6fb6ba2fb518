"""The receptive field and the total stride of every tensor."""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from convspec.arithmetic import reach
from convspec.arithmetic.reach import Reach, Reading
from convspec.arithmetic.window import Window, crop_start
from convspec.graph import Graph, Node, ops
from convspec.graph.ops.shaping import as_ratio
from convspec.support import limits

Reaches = tuple[Reach, ...] | None
_MOST = limits.RECEPTIVE_FIELD_PERIOD


class Field(NamedTuple):
    """For each spatial axis, in input cells. A stride is below 1 after upsampling."""

    size: tuple[int, ...]
    stride: tuple[Fraction, ...]


def receptive_fields(graph: Graph) -> dict[Node, Field | None]:
    """None for a flat tensor, and for one that follows a global operation."""
    reaches: dict[Node, Reaches] = {}
    fields: dict[Node, Field | None] = {}
    for node in graph.nodes:
        axes = reaches[node] = None if node.broken else _reaches(node, reaches)
        if node.inputs and axes is reaches[node.inputs[0]]:
            fields[node] = fields[node.inputs[0]]
        elif axes:
            sizes = tuple(
                each.field(size.value) for each, size in zip(axes, node.spatial, strict=True)
            )
            fields[node] = Field(sizes, tuple(each.stride for each in axes))
        else:
            fields[node] = None
    return fields


def _reaches(node: Node, known: dict[Node, Reaches]) -> Reaches:
    if not node.spatial or _is_global(node):
        return None
    if not node.inputs:
        return (Reach(),) * len(node.spatial)
    result = None
    for source in node.operands:
        axes = _from_operand(node, source, known[source])
        if axes and result and axes is not result:
            pairs = zip(result, axes, node.spatial, strict=True)
            axes = _all([ours.joined(theirs, size.value, _MOST) for ours, theirs, size in pairs])
        if not axes:
            return None
        result = axes
    return result


def _from_operand(node: Node, source: Node, axes: Reaches) -> Reaches:
    if axes is None or node.dims is source.dims:
        return axes
    moved: list[Reach | None] = []
    for axis, (each, before, after) in enumerate(
        zip(axes, source.spatial, node.spatial, strict=True)
    ):
        reading = _reading(node.op, axis, before.value, after.value)
        moved.append(each.through(reading, after.value, _MOST) if reading else each)
    return _all(moved)


def _all(axes: list[Reach | None]) -> Reaches:
    return None if None in axes else tuple(filter(None, axes))


def _is_global(node: Node) -> bool:
    if isinstance(node.op, ops.AdaptivePool):
        return 1 in node.op.size
    if isinstance(node.op, ops.Reshape):
        return node.shape[1:] != node.inputs[0].shape[1:]
    return isinstance(node.op, ops.GroupNorm)


def _reading(op: ops.Op, axis: int, size: int, output: int) -> Reading | None:
    """None where each position reads its own."""
    match op:
        case ops.Conv() | ops.Pool():
            return _sliding(op.windows[axis].at(size))
        case ops.ConvTranspose():
            return reach.transposed(op.windows[axis])
        case ops.AdaptivePool():
            return reach.adaptive(size, output)
        case ops.Pad():
            return reach.sliding(Window(1, before=op.amounts[axis][0]))
        case ops.Crop():
            return reach.sliding(Window(1, before=-crop_start(size, output)))
        case ops.PixelUnshuffle():
            return reach.sliding(Window(op.factor, op.factor))
        case ops.PixelShuffle():
            return reach.transposed(Window(op.factor, op.factor))
        case ops.Resize():
            if op.align_corners:
                return reach.resampling(
                    Fraction(size - 1, max(output - 1, 1)) * (output > 1), Fraction(0), True
                )
            ratio = 1 / as_ratio(op.scale[axis]) if op.scale else Fraction(size, output)
            if op.mode == "nearest":
                return reach.resampling(ratio, Fraction(0), False)
            return reach.resampling(ratio, (ratio - 1) / 2, True) if size != output else None
        case ops.Elementwise() if size != output:
            return Reading(1, 0, lambda _: range(1))
    return None


@lru_cache(maxsize=256)
def _sliding(window: Window) -> Reading | None:
    return None if window == Window(1) else reach.sliding(window)
