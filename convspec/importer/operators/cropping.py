"""A crop after a convolution, which is that convolution with other padding."""

import numpy as np

from convspec.importer import arranging
from convspec.importer.axis_layout import ArrayShape, AxisLayout
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer, View
from convspec.importer.operators import transposed, windowed


def cropped(draft: Draft, view: View) -> tuple[DraftLayer, AxisLayout] | None:
    layer = view.layer
    if layer.kind not in ("conv", "conv_transpose") or view.ndim != layer.rank + 2:
        return None
    for layout in (
        (AxisLayout.first(view.ndim), AxisLayout.last(view.ndim)) if view.places[0].size else ()
    ):
        wanted = [*map(layout.arrange, view.places)]
        starts = [int(each) for each in np.unravel_index(wanted[0].flat[0], layer.shapes[0])[2:]]
        boxes = [
            places[:, :, *map(slice, starts, np.add(starts, goal.shape[2:]))]
            for places, goal in zip(draft.places(layer.shapes), wanted, strict=True)
        ]
        if [each.shape for each in wanted] != layer.shapes and arranging.same(boxes, wanted):
            found = _repadded(draft, layer, starts, [each.shape for each in wanted])
            return (found, layout) if found else None
    return None


def _repadded(
    draft: Draft, layer: DraftLayer, starts: list[int], shapes: list[ArrayShape]
) -> DraftLayer | None:
    sizes = tuple(shape[2:] for shape in shapes)
    ends = {
        tuple(size - start - kept for size, start, kept in zip(whole, starts, part, strict=True))
        for whole, part in zip(layer.sizes, sizes, strict=True)
    }
    like, is_transposed = draft.of_size(sizes), layer.kind == "conv_transpose" and not layer.like
    if is_transposed and len(ends) > 1 and like and not any(starts):
        return transposed.cut_like(draft, layer, like, shapes)
    if len(ends) > 1:
        return None
    cuts = list(zip(starts, ends.pop(), strict=True))
    if is_transposed:
        return transposed.cropped_more(draft, layer, cuts, shapes)
    return windowed.less_padded(draft, layer, cuts, shapes)
