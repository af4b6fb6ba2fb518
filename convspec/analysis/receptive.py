"""The receptive field and the total stride of every tensor."""

from fractions import Fraction
from typing import NamedTuple

from convspec.arithmetic.reach import Reach
from convspec.graph import Graph, Node
from convspec.support import limits

#: One for each spatial axis. None for a flat tensor, and for one that follows a global operation.
#: Empty for one that does not depend on the input's values.
Reaches = tuple[Reach, ...] | None
_MOST = limits.RECEPTIVE_FIELD_PERIOD


class Field(NamedTuple):
    """For each spatial axis, in input cells. A stride is below 1 after upsampling."""

    size: tuple[int, ...]
    stride: tuple[Fraction, ...]


def receptive_fields(graph: Graph) -> dict[Node, Field | None]:
    known = reaches(graph)
    fields: dict[Node, Field | None] = {}
    for node, axes in known.items():
        if axes and node.inputs and axes is known[node.inputs[0]]:
            fields[node] = fields[node.inputs[0]]
        elif axes:
            sizes = tuple(map(Reach.field, axes, node.spatial_shape))
            fields[node] = Field(sizes, tuple(each.stride for each in axes))
        elif axes == ():
            count = max(len(node.spatial), 1)
            fields[node] = Field((0,) * count, (Fraction(0),) * count)
        else:
            fields[node] = None
    return fields


def reaches(graph: Graph) -> dict[Node, Reaches]:
    """The input cells that each position of each tensor depends on, at the declared size."""
    known: dict[Node, Reaches] = {}
    for node in graph.nodes:
        known[node] = None if node.broken else _reaches(node, known)
    return known


def _reaches(node: Node, known: dict[Node, Reaches]) -> Reaches:
    if not node.inputs:
        return (Reach(),) * len(node.spatial) or None
    result: Reaches = ()
    for operand, source in enumerate(node.operands):
        if known[source] == ():
            continue
        axes = _from_operand(node, operand, known[source])
        if axes and result and axes is not result:
            pairs = zip(result, axes, node.spatial_shape, strict=True)
            axes = _all([ours.joined(theirs, size, _MOST) for ours, theirs, size in pairs])
        if not axes:
            return None
        result = axes
    return result


def _from_operand(node: Node, operand: int, axes: Reaches) -> Reaches:
    if axes is None or (node.op.per_value and node.inputs[operand].shape == node.shape):
        return axes
    spaces = [node.space(axis, operand) for axis in range(len(axes))]
    if any(space.kind == "global" for space in spaces):
        return None
    if not any(space.reading for space in spaces):
        return axes
    moved = zip(axes, spaces, node.spatial_shape, strict=True)
    return _all(
        [
            each.through(space.reading, size, _MOST) if space.reading else each
            for each, space, size in moved
        ]
    )


def _all(axes: list[Reach | None]) -> Reaches:
    return None if None in axes else tuple(filter(None, axes))
