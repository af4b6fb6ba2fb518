"""Normalisations, and the other operators that work across the channels."""

from math import prod
from typing import Any

import numpy as np

from convspec.importer import arranging, choosing
from convspec.importer.axis_layout import AxisLayout
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer, short
from convspec.importer.model import Operator
from convspec.importer.operators import arithmetic, elementwise, operands, reducing
from convspec.importer.operators.composites import function, norm
from convspec.importer.operators.rearranging import axis_option

#: For each attribute of LRN, its option and their default.
_RESPONSE_OPTIONS = {"alpha": ("alpha", 1e-4), "beta": ("beta", 0.75), "bias": ("k", 1)}


def batch_norm(draft: Draft, operator: Operator) -> None:
    if operator.attributes.get("training_mode") or any(operator.outputs[1:]):
        raise operator.refuse("it is in training mode", "export the model in evaluation mode")
    source, layout = choosing.with_channels(draft, operator, 1)
    layer = _stored_norm(draft, "batch_norm", operator, source)
    # ONNX's momentum is the share that is kept, and PyTorch's the share that is replaced.
    momentum = round(1 - operator.attributes.get("momentum", 0.9), 6)
    if momentum != 0.1 and 0 < momentum <= 1:
        layer.options["momentum"] = momentum
    layer.weights["running_mean"] = draft.constant(operator, 3)
    layer.weights["running_var"] = draft.constant(operator, 4)
    draft.bind(operator, layer, layout)


def instance_norm(draft: Draft, operator: Operator) -> None:
    """After a reshape that puts groups of channels on one axis, it is a group norm."""
    view = draft.view(operator)
    source, shape = view.layer, view.places[0].shape
    regrouped = (
        shape[0] == source.shapes[0][0]
        and source.channels % shape[1] == 0
        and arranging.same(
            [each.ravel() for each in view.places],
            [each.ravel() for each in draft.places(source.shapes)],
        )
    )
    source = source if regrouped else _input(draft, operator)
    if source.rank and shape[1] == source.channels:
        layer = _stored_norm(draft, "instance_norm", operator, source)
    else:
        layer = _stored_norm(draft, "group_norm", operator, source, groups=shape[1])
    draft.bind(operator, layer)


def group_norm(draft: Draft, operator: Operator) -> None:
    source, groups = _input(draft, operator), operator.attributes["num_groups"]
    draft.bind(operator, _stored_norm(draft, "group_norm", operator, source, groups=groups))


def layer_norm(draft: Draft, operator: Operator) -> None:
    view = draft.view(operator)
    axes = range(operator.attributes.get("axis", -1) % view.ndim, view.ndim)
    stored = [draft.constant(operator, index) for index in (1, 2)]
    if len(axes) == 1 and all(x is None or prod(x.shape[:-1]) == 1 for x in stored):
        source, layout = choosing.with_channels(draft, operator, -1)
        draft.bind(operator, _stored_norm(draft, "layer_norm", operator, source), layout)
        return
    # A spec's `layer_norm` is over the channels alone, so this one is spelt out.
    x, layout, own_axes = reducing.along(draft, operator, view, axes)

    def join(kind: str, *sources: DraftLayer) -> DraftLayer:
        return arithmetic.join(draft, operator, kind, [*sources], x.shapes)

    centred = join("sub", x, reducing.reduced(draft, operator, x, own_axes, "mean"))
    variance = reducing.reduced(draft, operator, join("mul", centred, centred), own_axes, "mean")
    eps = operator.attributes.get("epsilon", 1e-5)
    padded = elementwise.affine(draft, operator, variance, 1, eps)
    padded.learned = False
    layer = join("div", centred, function(draft, operator, padded, "sqrt"))
    for kind, neutral, values in zip(("mul", "add"), (1, 0), stored, strict=True):
        if values is not None and (layer.learned or (values != neutral).any()):
            whole = np.broadcast_to(values, view.shapes[0][-max(len(axes), values.ndim) :])
            layer = join(kind, layer, operands.constant(draft, operator, layout.arrange(whole)))
    draft.bind(operator, layer, layout)


def local_response_norm(draft: Draft, operator: Operator) -> None:
    options = {"size": operator.attributes["size"]}
    for theirs, (ours, default) in _RESPONSE_OPTIONS.items():
        if (value := short(operator.attributes.get(theirs, default))) != default:
            options[ours] = value
    draft.add_result("local_response_norm", operator, [_input(draft, operator)], options=options)


def softmax(draft: Draft, operator: Operator) -> None:
    view, is_old = draft.view(operator), draft.model.opset < 13
    axis = operator.attributes.get("axis", 1 if is_old else -1) % view.ndim
    # Before opset 13, it ran over every axis from this one on.
    axes = range(axis, view.ndim) if is_old else [axis]
    source, layout, own_axes = reducing.along(draft, operator, view, axes)
    own_axes = {each for each in own_axes if any(shape[each] > 1 for shape in source.shapes)}
    if len(own_axes) > 1:
        layout = AxisLayout.of([*([each] for each in range(axis)), axes])
        source, own_axes = arranging.need(draft, view, layout), {axis}
    kind = "softmax" if operator.type == "Softmax" else "log_softmax"
    options = axis_option(min(own_axes, default=layout.group_of(axis)))
    draft.add_result(kind, operator, [source], layout, options=options)


def l2_norm(draft: Draft, operator: Operator) -> None:
    if operator.attributes.get("p", 2) != 2:
        raise operator.refuse("a spec has only the L2 norm")
    view = draft.view(operator)
    axis = operator.attributes.get("axis", -1) % view.ndim
    source, layout, _ = reducing.along(draft, operator, view, [axis])
    options = axis_option(layout.group_of(axis))
    draft.add_result("l2_norm", operator, [source], layout, options=options)


def _input(draft: Draft, operator: Operator) -> DraftLayer:
    return arranging.channels_first(draft, draft.view(operator))


def _stored_norm(
    draft: Draft, kind: str, operator: Operator, source: DraftLayer, **options: Any
) -> DraftLayer:
    eps = operator.attributes.get("epsilon", 1e-5)
    gain, bias = draft.constant(operator, 1), draft.constant(operator, 2)
    return norm(draft, kind, operator, source, eps, gain, bias, **options)
