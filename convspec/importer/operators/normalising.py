"""Normalisations, and the other operators that work across the channels."""

from typing import Any

import numpy as np

from convspec.importer import layouts
from convspec.importer.draft import Draft
from convspec.importer.layer import Layer, short
from convspec.importer.source import Operator

_OVER_CHANNELS = {"Softmax": "softmax", "LogSoftmax": "log_softmax", "LpNormalization": "l2_norm"}


def norm(
    draft: Draft,
    kind: str,
    operator: Operator,
    source: Layer,
    eps: float,
    gain: Any,
    bias: Any,
    **options: Any,
) -> Layer:
    """A gain or a bias is one number, or one for each group or channel."""
    weights = {
        key: np.repeat(np.ravel(values), source.channels // np.size(values))
        for key, values in (("weight", gain), ("bias", 0.0 if bias is None else bias))
    }
    options |= {} if short(eps) == 1e-5 else {"eps": short(eps)}
    return draft.add(kind, operator, [source], source.shapes, options=options, weights=weights)


def batch_norm(draft: Draft, operator: Operator) -> None:
    if operator.attributes.get("training_mode") or any(operator.outputs[1:]):
        raise operator.refuse("it is in training mode", "export the model in evaluation mode")
    layer = _stored_norm(draft, "batch_norm", operator, _input(draft, operator))
    layer.weights["running_mean"] = draft.constant(operator, 3)
    layer.weights["running_var"] = draft.constant(operator, 4)
    draft.bind(operator, layer)


def instance_norm(draft: Draft, operator: Operator) -> None:
    """After a reshape that puts groups of channels on one axis, it is a group norm."""
    view = draft.view(operator)
    source, shape = view.layer, view.places[0].shape
    regrouped = (
        shape[0] == source.shapes[0][0]
        and source.channels % shape[1] == 0
        and layouts.same(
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
    rank = draft.view(operator).places[0].ndim
    if rank < 2 or operator.attributes.get("axis", -1) % rank != rank - 1:
        raise operator.refuse("it normalises over several axes, and `layer_norm` over the channels")
    source = layouts.settle(draft, operator.inputs[0], True)
    draft.bind(operator, _stored_norm(draft, "layer_norm", operator, source), last=True)


def local_response_norm(draft: Draft, operator: Operator) -> None:
    source, attributes = _input(draft, operator), operator.attributes
    options = {"size": attributes["size"]}
    for theirs, ours, default in (
        ("alpha", "alpha", 1e-4),
        ("beta", "beta", 0.75),
        ("bias", "k", 1),
    ):
        if (value := short(attributes.get(theirs, default))) != default:
            options[ours] = value
    layer = draft.add("local_response_norm", operator, [source], source.shapes, options=options)
    draft.bind(operator, layer)


def over_channels(draft: Draft, operator: Operator) -> None:
    shape = draft.view(operator).places[0].shape
    # Before opset 13, a softmax ran over every axis from this one on.
    trailing = draft.source.opset < 13 and "Softmax" in operator.type
    axis = operator.attributes.get("axis", 1 if trailing else -1) % len(shape)
    if operator.attributes.get("p", 2) != 2:
        raise operator.refuse("a spec has only the L2 norm")
    if not axis or axis not in (1, len(shape) - 1) or (trailing and np.prod(shape[axis + 1 :]) > 1):
        raise operator.refuse("it does not run over the channels")
    source = layouts.settle(draft, operator.inputs[0], axis != 1)
    layer = draft.add(_OVER_CHANNELS[operator.type], operator, [source], source.shapes)
    draft.bind(operator, layer, axis != 1)


def _input(draft: Draft, operator: Operator) -> Layer:
    draft.view(operator)
    return layouts.settle(draft, operator.inputs[0], False)


def _stored_norm(
    draft: Draft, kind: str, operator: Operator, source: Layer, **options: Any
) -> Layer:
    eps = operator.attributes.get("epsilon", 1e-5)
    gain, bias = draft.constant(operator, 1), draft.constant(operator, 2)
    return norm(draft, kind, operator, source, eps, gain, bias, **options)
