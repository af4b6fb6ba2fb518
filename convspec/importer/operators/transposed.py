"""Transposed convolution, and the crops that exporters put after it."""

from typing import Any

import numpy as np

from convspec.arithmetic.window import Window, one_or_each
from convspec.importer.axis_layout import ArrayShape
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer, amounts, as_pairs
from convspec.importer.model import Operator
from convspec.importer.operators.spatial_input import SpatialInput
from convspec.importer.operators.windowed import Pairs, add_filters, bare_windows, sliding


def conv_transpose(draft: Draft, operator: Operator) -> None:
    weight = draft.constant(operator, 1)
    site, bare = sliding(draft, operator, weight.shape[2:])
    padding = _options(bare, _crops(operator, site, bare, weight.ndim - 2))
    add_filters(draft, operator, site, bare, weight, padding)


def cropped_more(
    draft: Draft, layer: DraftLayer, cuts: Pairs, shapes: list[ArrayShape]
) -> DraftLayer:
    bare, pairs = _crops_of(layer)
    options = _options(bare, np.add(pairs, cuts).tolist())
    return draft.copy(layer, shapes, _uncropped(layer) | options)


def cut_like(
    draft: Draft, layer: DraftLayer, like: DraftLayer, shapes: list[ArrayShape]
) -> DraftLayer | None:
    """The longest result of a transposed convolution, cut to the size of another tensor."""
    bare, pairs = _crops_of(layer)
    pads = np.add(pairs, [(0, window.largest_output_padding) for window in bare])
    shortest = np.subtract(layer.sizes, [window.largest_output_padding for window in bare])
    if pads.min() < 0 or (np.array(like.sizes) < shortest).any():
        return None
    copy = draft.copy(layer, shapes, _uncropped(layer) | {"padding": amounts(pads.tolist())})
    copy.like = like
    return copy


def _uncropped(layer: DraftLayer) -> dict[str, Any]:
    return {key: each for key, each in layer.options.items() if key != "output_padding"}


def _crops_of(layer: DraftLayer) -> tuple[list[Window], Pairs]:
    bare, padding = bare_windows(layer), layer.options["padding"]
    if padding == "same_upper":
        return bare, [window.cropped(padding).padding for window in bare]
    pairs = as_pairs(padding, layer.rank)
    pairs[:, 1] -= layer.options.get("output_padding", 0)
    return bare, pairs.tolist()


def _crops(operator: Operator, site: SpatialInput, bare: list[Window], rank: int) -> Pairs:
    """What is cropped from each end. Output padding is a negative crop."""
    attributes = operator.attributes
    rule = attributes.get("auto_pad", "NOTSET")
    extras = site.kept(attributes.get("output_padding", [0] * rank))
    befores = site.kept(attributes.get("pads", [0] * rank))
    sizes = zip(bare, site.source.sizes[0], site.shapes[0][2:], strict=True)
    cuts = [window.extent(size) - output for window, size, output in sizes]
    if rule.startswith("SAME") or "output_shape" in attributes:
        totals = [max(cut + extra, 0) for cut, extra in zip(cuts, extras, strict=True)]
        befores = [(total + (rule != "SAME_UPPER")) // 2 for total in totals]
    return [(before, cut - before) for before, cut in zip(befores, cuts, strict=True)]


def _options(bare: list[Window], pairs: Pairs) -> dict[str, Any]:
    extras = [before - after for before, after in pairs]
    if all(0 <= cells <= w.largest_output_padding for cells, w in zip(extras, bare, strict=True)):
        padding = one_or_each(before for before, _ in pairs)
    elif np.array_equal(pairs, [window.cropped("same_upper").padding for window in bare]):
        return {"padding": "same_upper"}
    else:
        padding = amounts((before, max(after, 0)) for before, after in pairs)
        extras = [max(-after, 0) for _, after in pairs]
    return {"padding": padding} | ({"output_padding": one_or_each(extras)} if any(extras) else {})
