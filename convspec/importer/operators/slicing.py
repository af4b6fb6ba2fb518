"""Operators that keep some cells of an axis."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from convspec.arithmetic.window import one_or_each
from convspec.importer import arranging, choosing
from convspec.importer.axis_layout import ArrayShape
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import FIX_THE_SIZE, DraftLayer, View
from convspec.importer.model import BlockerError, Operator
from convspec.importer.operators import cropping
from convspec.importer.operators.rearranging import axis_option, concatenated
from convspec.support.arrays import Array

#: The indices that are kept of one axis, at each probe.
Cells = Sequence[Array]
#: Exporters write a number at least this large for "to the end".
_NO_BOUND = 10**9
_MOST_RUNS = 8


def slice_(draft: Draft, operator: Operator) -> None:
    view = draft.view(operator)
    starts, ends = draft.values(operator, 1, "starts"), draft.values(operator, 2, "ends")
    axes, steps = draft.constant(operator, 3, "axes"), draft.constant(operator, 4)
    kept = {}
    for index, axis in enumerate(range(len(starts[0])) if axes is None else axes % view.ndim):
        sizes = [shape[axis] for shape in view.shapes]
        bounds = [(int(a[index]), int(b[index])) for a, b in zip(starts, ends, strict=True)]
        for bound in zip(*bounds, strict=True):
            _need_bound_in_reach(operator, bound, sizes)
        step = 1 if steps is None else int(steps[index])
        pairs = zip(sizes, bounds, strict=True)
        kept[int(axis)] = [np.arange(size)[start:end:step] for size, (start, end) in pairs]
    keep(draft, operator, kept)


def split(draft: Draft, operator: Operator) -> None:
    axis = operator.attributes.get("axis", 0) % draft.view(operator).ndim
    parts = zip(*map(draft.shapes, operator.outputs), strict=True)
    edges = [[0, *accumulate(shape[axis] for shape in shapes)] for shapes in parts]
    for index in range(len(operator.outputs)):
        keep(
            draft, operator, {axis: [np.arange(*each[index : index + 2]) for each in edges]}, index
        )


def gather(draft: Draft, operator: Operator) -> None:
    view = draft.view(operator)
    axis = operator.attributes.get("axis", 0) % view.ndim
    pairs = zip(draft.values(operator, 1), view.shapes, strict=True)
    keep(draft, operator, {axis: [cells.ravel() % shape[axis] for cells, shape in pairs]})


def keep(draft: Draft, operator: Operator, kept: Mapping[int, Cells], output: int = 0) -> None:
    """Binds the operator's result to these cells of its input."""
    view = whole = draft.view(operator)
    for axis, cells in kept.items():
        view = _taken(view, operator, axis, cells)
    # A transposed convolution takes even a centred crop into its own padding.
    ways = [arranging.rearranged, cropping.cropped]
    for way in ways[::-1] if view.layer.kind == "conv_transpose" else ways:
        if found := way(draft, view):
            draft.bind_view(operator, draft.view_of(operator, *found, view.shapes), output)
            break
    else:
        try:
            for axis, cells in kept.items():
                whole = select(draft, operator, whole, axis, cells)
            draft.bind_view(operator, whole, output)
        except BlockerError as blocker:
            # With the operators after it, it may yet amount to a layer.
            draft.bind_view(operator, view, output)
            draft.unresolved[operator] = blocker
    if view.shapes == draft.shapes(operator.outputs[output]):
        draft.pieces[operator.outputs[output]] = view


def select(draft: Draft, operator: Operator, view: View, axis: int, cells: Cells) -> View:
    """These cells of one axis, as layers."""
    sizes = [shape[axis] for shape in view.shapes]
    if all(np.array_equal(kept, np.arange(size)) for kept, size in zip(cells, sizes, strict=True)):
        return view
    if not all(map(len, cells)):
        raise operator.refuse("it leaves no values")
    roles = choosing.roles_of([axis], view)
    layout = choosing.choose(
        draft, operator, [view], roles, lambda layout: choosing.leads(layout, axis, [view])
    )
    layer, merged = arranging.need(draft, view, layout), layout.group_of(axis)
    # Each cell stands for as many of the layer's as the axes that are merged inside it have.
    widths = [shape[merged] // size for shape, size in zip(layer.shapes, sizes, strict=True)]
    own_cells = [
        (kept[:, None] * width + np.arange(width)).ravel()
        for kept, width in zip(cells, widths, strict=True)
    ]
    shapes = _with_length(view.shapes, axis, [*map(len, cells)])
    return draft.view_of(
        operator, _picked(draft, operator, layer, merged, own_cells), layout, shapes
    )


def sliced(
    draft: Draft,
    operator: Operator,
    layer: DraftLayer,
    axis: int,
    ranges: Sequence[tuple[int, int]],
) -> DraftLayer:
    """The layer's cells from a start up to a stop, at each probe. `axis` counts from the batch."""
    sizes = [shape[axis] for shape in layer.shapes]
    if [*ranges] == [(0, size) for size in sizes]:
        return layer
    if layer.kind == "concat" and layer.options == axis_option(axis):
        lengths = np.array([[shape[axis] for shape in each.shapes] for each in layer.sources])
        for source, length, end in zip(layer.sources, lengths, lengths.cumsum(0), strict=True):
            if [*ranges] == [*zip(end - length, end, strict=True)]:
                return source
    bounds = [_bound(operator, each, sizes) for each in zip(*ranges, strict=True)]
    shapes = _with_length(layer.shapes, axis, [stop - start for start, stop in ranges])
    options = {"channels": bounds, **axis_option(axis)}
    return draft.add("slice", operator, [layer], shapes, options=options)


def _picked(
    draft: Draft, operator: Operator, layer: DraftLayer, axis: int, cells: Cells
) -> DraftLayer:
    runs = [np.split(kept, np.flatnonzero(np.diff(kept) != 1) + 1) for kept in cells]
    steps = {int(step) for kept in cells for step in np.diff(kept)}
    if len(steps) == 1 and min(steps) > 1 and axis > 1:
        return _subsampled(draft, operator, layer, axis, cells, min(steps))
    if len({len(each) for each in runs}) > 1 or len(runs[0]) > _MOST_RUNS:
        raise operator.refuse("no layer puts values in the order that it gives")
    parts = [
        sliced(draft, operator, layer, axis, [(int(each[0]), int(each[-1]) + 1) for each in run])
        for run in zip(*runs, strict=True)
    ]
    return concatenated(draft, operator, parts, axis)


def _subsampled(
    draft: Draft, operator: Operator, layer: DraftLayer, axis: int, cells: Cells, step: int
) -> DraftLayer:
    """Every so many cells are what a pool of one cell gives with that stride."""
    sizes = [shape[axis] for shape in layer.shapes]
    to_the_end = all(kept[-1] + step >= size for kept, size in zip(cells, sizes, strict=True))
    ranges = [
        (int(kept[0]), size if to_the_end else int(kept[-1]) + 1)
        for kept, size in zip(cells, sizes, strict=True)
    ]
    strides = [step if each == axis else 1 for each in range(2, layer.rank + 2)]
    options = {"kernel": 1, "stride": one_or_each(strides)}
    shapes = _with_length(layer.shapes, axis, [*map(len, cells)])
    source = sliced(draft, operator, layer, axis, ranges)
    return draft.add("max_pool", operator, [source], shapes, options=options)


def _bound(operator: Operator, places: Sequence[int], sizes: Sequence[int]) -> int | None:
    """As Python writes it: from the start, from the end, or None for the end itself."""
    from_end = {place - size for place, size in zip(places, sizes, strict=True)}
    if len(set(places)) == 1:
        return places[0]
    if len(from_end) == 1:
        return from_end.pop() or None
    raise operator.refuse("its bounds follow the input's size", FIX_THE_SIZE)


def _need_bound_in_reach(operator: Operator, bound: Sequence[int], sizes: Sequence[int]) -> None:
    """A fixed bound past the end of a dynamic axis does nothing at the probes, but cuts a larger
    input."""
    if len(set(bound)) == 1 < len(set(sizes)) and min(sizes) < abs(bound[0]) < _NO_BOUND:
        reason = f"it cuts a dynamic axis only once that is longer than {abs(bound[0])}"
        raise operator.refuse(reason, FIX_THE_SIZE)


def _taken(view: View, operator: Operator, axis: int, cells: Cells) -> View:
    pairs = zip(view.places, cells, strict=True)
    return View(view.layer, [places.take(kept, axis) for places, kept in pairs], operator)


def _with_length(
    shapes: Sequence[ArrayShape], axis: int, lengths: Sequence[int]
) -> list[ArrayShape]:
    pairs = zip(shapes, lengths, strict=True)
    return [(*shape[:axis], length, *shape[axis + 1 :]) for shape, length in pairs]
