"""Reductions over some axes."""

from collections.abc import Collection
from functools import partial

import numpy as np

from convspec.backends.numpy import pointwise
from convspec.graph import ops
from convspec.importer import arranging, choosing
from convspec.importer.axis_layout import ArrayShape, AxisLayout
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer, View
from convspec.importer.model import Operator
from convspec.importer.operators import arithmetic, elementwise, slicing
from convspec.importer.operators.composites import function
from convspec.importer.operators.spatial_input import spatial_input

#: The `op` of the `reduce` that each operator is, or ends in.
REDUCTIONS: dict[str, ops.Reduction] = {
    "ReduceL1": "sum",
    "ReduceL2": "l2",
    "ReduceMax": "max",
    "ReduceMean": "mean",
    "ReduceMin": "min",
    "ReduceSum": "sum",
    "ReduceSumSquare": "sum",
}
_POOLS = {"mean": "global_avg_pool", "max": "global_max_pool"}
_JOINS = {"mean": "add", "sum": "add", "max": "maximum", "min": "minimum"}
_MOST_STACKED = 8


def global_pool(draft: Draft, operator: Operator) -> None:
    site = spatial_input(draft, operator, lambda axis: True)
    kind = "global_max_pool" if "Max" in operator.type else "global_avg_pool"
    draft.bind(operator, draft.add(kind, operator, [site.source], site.shapes))


def reduction(draft: Draft, operator: Operator) -> None:
    view, written = draft.view(operator), draft.constant(operator, 1, "axes")
    axes = set() if written is None else {int(axis) % view.ndim for axis in written.ravel()}
    if not axes and not operator.attributes.get("noop_with_empty_axes"):
        axes = set(range(view.ndim))
    if operator.type == "ReduceL1":
        view = view.on(function(draft, operator, view.layer, "abs"))
    if operator.type == "ReduceSumSquare":
        view = view.on(elementwise.power(draft, operator, view.layer, 2))
    how = REDUCTIONS[operator.type]
    if not axes:
        draft.bind_view(operator, view)
    elif len(axes) == 1 and how in _JOINS and _is_stack(draft, view, min(axes)):
        draft.bind_view(operator, _joined_pieces(draft, operator, view, min(axes), how))
    else:
        source, layout, own_axes = along(draft, operator, view, axes)
        layer = reduced(draft, operator, source, own_axes, how)
        shapes = _collapsed(view.shapes, axes)
        draft.bind_view(operator, draft.view_of(operator, layer, layout, shapes))


def along(
    draft: Draft, operator: Operator, view: View, axes: Collection[int]
) -> tuple[DraftLayer, AxisLayout, set[int]]:
    """The view as a layer that keeps these axes apart from the others, and where it has them."""
    if choosing.batch_axis(view) in axes:
        raise operator.refuse(choosing.MIXES_SAMPLES)
    layout = choosing.choose(draft, operator, [view], choosing.roles_of(axes, view))
    return arranging.need(draft, view, layout), layout, {*map(layout.group_of, axes)}


def reduced(
    draft: Draft, operator: Operator, source: DraftLayer, axes: set[int], how: ops.Reduction
) -> DraftLayer:
    """`axes` count from the batch."""
    shapes = _collapsed(source.shapes, axes)
    if how in _POOLS and 1 not in axes and {shape[2:] for shape in shapes} == {(1,) * source.rank}:
        return draft.add(_POOLS[how], operator, [source], shapes)
    layer = draft.add("reduce", operator, [source], shapes, options={"op": how})
    if axes == {1}:
        layer.options["over"] = "channels"
        layer.formula = partial(pointwise.reduction, op=ops.Reduce(how, (0,)))
    elif axes == {*range(2, source.rank + 2)}:
        layer.options["over"] = "space"
    else:
        layer.options["over"] = [axis - 1 for axis in sorted(axes)]
    return layer


def _is_stack(draft: Draft, view: View, axis: int) -> bool:
    """Whether the axis counts a few blocks of its layer's channels."""
    layout = choosing.own_layout(draft, view)
    return bool(
        layout
        and layout.group_of(axis) == 1
        and choosing.leads(layout, axis, [view])
        and not choosing.is_alone(layout, axis, view)
        and view.shapes[0][axis] <= _MOST_STACKED
    )


def _joined_pieces(draft: Draft, operator: Operator, view: View, axis: int, how: str) -> View:
    count, probes = view.shapes[0][axis], len(view.places)
    pieces = [
        slicing.select(draft, operator, view, axis, [np.array([index])] * probes)
        for index in range(count)
    ]
    sources = [piece.layer for piece in pieces]
    layer = arithmetic.join(draft, operator, _JOINS[how], sources, sources[0].shapes)
    if how == "mean":
        layer = elementwise.affine(draft, operator, layer, 1 / count, 0)
    return pieces[0].on(layer)


def _collapsed(shapes: list[ArrayShape], axes: Collection[int]) -> list[ArrayShape]:
    return [tuple(1 if axis in axes else size for axis, size in enumerate(each)) for each in shapes]
