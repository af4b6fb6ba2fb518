"""Padding, which ONNX allows on any axis, and with negative amounts."""

from typing import Any

import numpy as np

from convspec.importer import arranging, choosing
from convspec.importer.axis_layout import AxisLayout
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import FIX_THE_SIZE, DraftLayer, View, amounts, short
from convspec.importer.model import Operator
from convspec.importer.operators import elementwise, rearranging, slicing
from convspec.support.arrays import Array

_MODES = {"constant": "zeros", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def pad(draft: Draft, operator: Operator) -> None:
    view, axes = draft.view(operator), draft.constant(operator, 3)
    # By probe, axis and side.
    pads = np.zeros((len(draft.probes), view.ndim, 2), int)
    written = np.reshape(draft.values(operator, 1, "pads"), (len(pads), 2, -1))
    pads[:, slice(None) if axes is None else axes] = written.swapaxes(1, 2)
    cuts, pads = -pads.clip(max=0), pads.clip(min=0)
    kept = {
        axis: [
            np.arange(cut[axis, 0], shape[axis] - cut[axis, 1])
            for cut, shape in zip(cuts, view.shapes, strict=True)
        ]
        for axis in range(view.ndim)
        if cuts[:, axis].any()
    }
    if not pads.any():
        slicing.keep(draft, operator, kept)
        return
    for axis, cells in kept.items():
        view = slicing.select(draft, operator, view, axis, cells)
    mode = _MODES[operator.attributes.get("mode", "constant")]
    layout = _layout(draft, operator, view, {*np.flatnonzero(pads.any((0, 2))).tolist()}, mode)
    layer = arranging.need(draft, view, layout)
    pads = np.stack([pads[:, [*group]].sum(1) for group in layout.groups], 1)
    value = draft.constant(operator, 2, "value")
    value = 0 if value is None else short(value.item())
    if pads[:, 2:].any():
        layer = _border(draft, operator, layer, pads[:, 2:], mode, value)
    if pads[:, 1].any():
        if mode != "zeros" or not np.isfinite(value):
            raise operator.refuse("a spec pads the channels only with a finite constant")
        if len({shape[1] for shape in layer.shapes}) > 1 or (pads[:, 1] != pads[0, 1]).any():
            raise operator.refuse("it pads a flattened dynamic axis", FIX_THE_SIZE)
        layer = _more_channels(draft, operator, layer, pads[0, 1], value)
    draft.bind(operator, layer, layout)


def _layout(
    draft: Draft, operator: Operator, view: View, padded: set[int], mode: str
) -> AxisLayout:
    """Only a constant can pad the channels, and takes several layers to do so."""

    def suits(layout: AxisLayout) -> bool:
        apart = all(choosing.is_alone(layout, axis, view) for axis in padded)
        return apart and (mode == "zeros" or padded.isdisjoint(layout.groups[1]))

    if choosing.batch_axis(view) in padded:
        raise operator.refuse(choosing.MIXES_SAMPLES)
    roles = [axis if axis in padded else None for axis in range(view.ndim)]
    channels = view.ndim - 1 if 1 in padded and view.ndim - 1 not in padded else None
    return choosing.choose(draft, operator, [view], roles, suits, channels=channels)


def _border(
    draft: Draft, operator: Operator, source: DraftLayer, pads: Array, mode: str, value: float
) -> DraftLayer:
    """One that cannot be written may still become the padding of the layer after it."""
    options: dict[str, Any] = {}
    if (pads == pads[0]).all():
        options["amount"] = amounts(pads[0].tolist())
    if mode != "zeros":
        options["mode"] = mode
    elif value:
        options["value"] = value
    shapes = [
        (*shape[:2], *(pairs.sum(1) + shape[2:]).tolist())
        for shape, pairs in zip(source.shapes, pads, strict=True)
    ]
    layer = draft.add("pad", operator, [source], shapes, options=options)
    if "amount" not in options:
        layer.weights = {"amounts": pads}
        layer.blocker = operator.refuse("its amount follows the input's size", FIX_THE_SIZE)
    elif not np.isfinite(options.get("value", 0)):
        layer.blocker = operator.refuse("a spec pads with finite values only")
    return layer


def _more_channels(
    draft: Draft, operator: Operator, source: DraftLayer, counts: Array, value: float
) -> DraftLayer:
    """The filling is made from the tensor's own channels, so that it has their size."""

    def filling(count: int) -> list[DraftLayer]:
        widths = [min(source.channels, count - done) for done in range(0, count, source.channels)]
        parts = (
            slicing.sliced(draft, operator, source, 1, [(0, width)] * len(draft.probes))
            for width in widths
        )
        return [elementwise.affine(draft, operator, part, 0, value) for part in parts]

    before, after = counts.tolist()
    return rearranging.concatenated(draft, operator, [*filling(before), source, *filling(after)], 1)
