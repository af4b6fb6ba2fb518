"""Crops that are not centred. A spec has no layer for them, but other layers can do their work."""

import numpy as np

from convspec.arithmetic.window import one_or_each
from convspec.importer import layouts
from convspec.importer.draft import Draft
from convspec.importer.layer import Layer, View, amounts
from convspec.importer.operators import transposed, windowed
from convspec.importer.probing import Shape


def cropped(draft: Draft, view: View) -> tuple[Layer, bool] | None:
    layer = view.layer
    if not layer.rank or view.places[0].ndim != layer.rank + 2 or not view.places[0].size:
        return None
    for last in (False, True):
        wanted = layouts.arranged(view, last)
        starts = [int(each) for each in np.unravel_index(wanted[0].flat[0], layer.shapes[0])[2:]]
        boxes = [
            places[:, :, *map(slice, starts, np.add(starts, goal.shape[2:]))]
            for places, goal in zip(draft.places(layer.shapes), wanted, strict=True)
        ]
        if [each.shape for each in wanted] != layer.shapes and layouts.same(boxes, wanted):
            found = _crop(draft, view, starts, [each.shape for each in wanted])
            return (found, last) if found else None
    return None


def _crop(draft: Draft, view: View, starts: list[int], shapes: list[Shape]) -> Layer | None:
    layer, sizes = view.layer, tuple(shape[2:] for shape in shapes)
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
    if less_padded := windowed.less_padded(draft, layer, cuts, shapes):
        return less_padded
    if len(set(sizes)) > 1:
        return None
    extra = [(max(after - before, 0), max(before - after, 0)) for before, after in cuts]
    evened = [
        (*shape[:2], *(size + sum(pair) for size, pair in zip(shape[2:], extra, strict=True)))
        for shape in layer.shapes
    ]
    padded = draft.add("pad", view.mover, [layer], evened, options={"amount": amounts(extra)})
    return draft.add("crop", view.mover, [padded], shapes, options={"size": one_or_each(sizes[0])})
