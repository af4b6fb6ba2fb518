"""Choosing the layout in which an operator's operands become layers.

The best is one that an operand's layer has already, since no layer is then needed to reorder it.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from convspec.importer import arranging
from convspec.importer.axis_layout import MOST_AXES, AxisLayout
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer, View
from convspec.importer.model import Operator

MIXES_SAMPLES = "it works across the batch, and a spec treats each sample alone"


def choose(
    draft: Draft,
    operator: Operator,
    views: Sequence[View],
    roles: Sequence[Hashable],
    suits: Callable[[AxisLayout], bool] | None = None,
    grows: int | None = None,
    channels: int | None = None,
) -> AxisLayout:
    """`roles` tells, for each axis, what the operator does with it: None for nothing. By default a
    layout suits it if it merges only axes of one role. `grows` is an axis that it lengthens, and
    `channels` the axis to put first if values must be reordered anyway."""
    views = [view for view in views if view.ndim == len(roles)]
    if not views:
        raise operator.refuse("its constant has more axes than the tensor")
    idle = {axis for axis in range(len(roles)) if roles[axis] is None and is_unit(views, axis)}

    def merges_alike(layout: AxisLayout) -> bool:
        return all(len({roles[axis] for axis in {*group} - idle}) <= 1 for group in layout.groups)

    # Of equal operands, the latest is laid out as the layers around here want.
    for view in sorted(views, key=lambda view: (-view.places[0].size, -view.layer.position)):
        layout = own_layout(draft, view, grows)
        leaves_batch = layout and all(roles[axis] is None for axis in layout.groups[0])
        if layout and leaves_batch and (suits or merges_alike)(layout):
            return layout
    batch, *groups = _in_order(draft, operator, views[0], roles, idle).groups
    return AxisLayout.of([batch, *sorted(groups, key=lambda group: channels not in group)])


def with_channels(draft: Draft, operator: Operator, axis: int) -> tuple[DraftLayer, AxisLayout]:
    """The operator's first input as a layer whose channels are this axis."""
    view = draft.view(operator)
    axis %= view.ndim

    def suits(layout: AxisLayout) -> bool:
        return layout.group_of(axis) == 1 and is_alone(layout, axis, view)

    layout = choose(draft, operator, [view], roles_of([axis], view), suits, channels=axis)
    return arranging.need(draft, view, layout), layout


def roles_of(axes: Collection[int], view: View) -> list[Hashable]:
    """The roles for an operator that works along these axes."""
    return ["along" if axis in axes else None for axis in range(view.ndim)]


def is_alone(layout: AxisLayout, axis: int, view: View) -> bool:
    group = layout.groups[layout.group_of(axis)]
    return all(other == axis or is_unit([view], other) for other in group)


def is_unit(views: Sequence[View], axis: int) -> bool:
    return all(shape[axis] == 1 for view in views for shape in view.shapes)


def leads(layout: AxisLayout, axis: int, views: Sequence[View]) -> bool:
    """Whether the axis is the outermost of those that it is merged with."""
    group = layout.groups[layout.group_of(axis)]
    return all(is_unit(views, other) for other in group[: group.index(axis)])


def own_layout(draft: Draft, view: View, grows: int | None = None) -> AxisLayout | None:
    """The layout in which the view is its layer as it stands, if there is one."""
    for layout in _candidates(view, grows):
        if arranging.is_plain(draft, view, layout):
            return layout
    return None


def batch_axis(view: View) -> int | None:
    """A batch of one is taken to be the first axis, if that has size 1."""
    batches = [shape[0] for shape in view.layer.shapes]
    for axis in range(view.ndim if max(batches) > 1 else min(view.ndim, 1)):
        sized = [shape[axis] for shape in view.shapes] == batches
        if sized and (max(batches) == 1 or _step(view, axis) == (0, 1)):
            return axis
    return None


def _candidates(view: View, grows: int | None) -> Iterator[AxisLayout]:
    if view.ndim == view.layer.rank + 2:
        yield AxisLayout.first(view.ndim)
        yield AxisLayout.last(view.ndim)
    steps = {axis: _step(view, axis) for axis in range(view.ndim)}
    groups: list[list[int]] = [[] for _ in view.layer.shapes[0]]
    moving = {axis: step for axis, step in steps.items() if step}
    for axis in sorted(moving, key=lambda axis: -moving[axis][1]):
        groups[moving[axis][0]].append(axis)
    # An axis of size 1 could go anywhere. It takes a layer's axis of size 1, or joins the channels.
    for axis in (axis for axis, step in steps.items() if not step):
        after = max((step[0] for other, step in moving.items() if other < axis), default=-1)
        empty = [index for index, group in enumerate(groups) if not group]
        empty = [index for index in empty if index or (axis != grows and after < 0)]
        empty = [index for index in empty if index > after] or empty
        if empty and (axis != grows or view.ndim <= len(groups)):
            groups[empty[0]].append(axis)
        else:
            groups[1].insert(0, axis)
    yield AxisLayout.of(groups)


def _step(view: View, axis: int) -> tuple[int, int] | None:
    """The layer's axis along which one step on this axis moves, and how far. None for size 1."""
    for places, shape in zip(view.places, view.layer.shapes, strict=True):
        if places.shape[axis] > 1 and places.size:
            second = places[tuple(int(each == axis) for each in range(view.ndim))]
            cells = np.array(np.unravel_index([int(places.flat[0]), int(second)], shape))
            moved = np.abs(cells[:, 1] - cells[:, 0])
            return int(moved.argmax()), int(moved.max())
    return None


def _in_order(
    draft: Draft, operator: Operator, view: View, roles: Sequence[Hashable], idle: set[int]
) -> AxisLayout:
    """The tensor's axes as they come, after the batch. If they are too many, some are merged."""
    batch = batch_axis(view)
    if max(draft.batches) == 1 and batch is not None and roles[batch] is not None:
        batch = None
    if max(draft.batches) > 1 and (batch is None or roles[batch] is not None):
        raise operator.refuse(MIXES_SAMPLES)
    groups = [[axis] for axis in range(len(roles)) if axis != batch] or [[]]
    while len(groups) > MOST_AXES:
        shared = [
            {roles[axis] for axis in {*one, *other} - idle} for one, other in pairwise(groups)
        ]
        index = next((index for index, each in enumerate(shared) if len(each) <= 1), None)
        if index is None:
            raise operator.refuse(f"it needs {len(groups)} axes, and a layer has {MOST_AXES}")
        groups[index : index + 2] = [groups[index] + groups[index + 1]]
    return AxisLayout.of([[] if batch is None else [batch], *groups])
