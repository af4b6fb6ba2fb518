"""Padding, which ONNX allows on any axis, and with negative amounts."""

from typing import Any

import numpy as np

from convspec.importer import arranging, choosing
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import FIX_THE_SIZE, DraftLayer, amounts, short
from convspec.importer.layout import Layout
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
    if pads[:, 0].any() or not 2 <= view.ndim <= 5:
        raise operator.refuse("a spec pads the channels and up to 3 spatial axes")
    first, last = Layout.first(view.ndim), Layout.last(view.ndim)
    own = choosing.own_layout(draft, view)
    layout = (
        own if own in (first, last) else last if pads[:, 1].any() > pads[:, -1].any() else first
    )
    layer, pads = arranging.need(draft, view, layout), pads[:, layout.order]
    mode = _MODES[operator.attributes.get("mode", "constant")]
    value = draft.constant(operator, 2, "value")
    value = 0 if value is None else short(value.item())
    if pads[:, 2:].any():
        layer = _border(draft, operator, layer, pads[:, 2:], mode, value)
    if pads[:, 1].any():
        if mode != "zeros" or not np.isfinite(value):
            raise operator.refuse("a spec pads the channels only with a finite constant")
        layer = _more_channels(draft, operator, layer, pads[0, 1], value)
    draft.bind(operator, layer, layout)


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
