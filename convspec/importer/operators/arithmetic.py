"""Arithmetic on the values at one place in several tensors."""

from functools import reduce
from math import prod
from typing import Any

import numpy as np

from convspec.graph import ops
from convspec.importer import arranging, choosing
from convspec.importer.axis_layout import ArrayShape
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer, View
from convspec.importer.model import Operator
from convspec.importer.operators import elementwise, operands
from convspec.importer.operators.composites import function, recognised
from convspec.support.arrays import Array

#: The kind of layer that each operator is. `Pow`, which has none, needs a constant operand.
JOIN_KINDS = {
    **{operation.onnx: kind for kind, operation in ops.OPERATIONS.items()},
    "Mean": "add",
    "Sum": "add",
}


def arithmetic(draft: Draft, operator: Operator) -> None:
    shapes = draft.shapes(operator.output)
    given = _before_expanding(draft, operator, operands.operands(draft, operator))
    views = operands.views_among(given)
    stored = [each for each in given if not isinstance(each, View)]
    keeps_size = views[0].places[0].size == prod(shapes[0])
    if not stored and elementwise.laid_out_alike(views) and keeps_size:
        joined = _joined(draft, operator, [view.layer for view in views], views[0].layer.shapes)
        draft.bind_view(operator, views[0].on(joined))
        return
    by_constant = len(given) == 2 and bool(stored) and keeps_size
    by_number = by_constant and stored[0].size == 1
    if by_number and (layer := _with_constant(draft, operator, views[0].layer, stored[0])):
        draft.bind_view(operator, views[0].on(layer))
        return
    rank = len(shapes[0])
    along = [
        axis % rank for each in stored for axis in range(-each.ndim, 0) if each.shape[axis] > 1
    ]
    roles = operands.broadcasting_roles(given, rank)
    channels = along[0] if len(along) == 1 else None
    layout = choosing.choose(draft, operator, views, roles, channels=channels)
    if by_constant and layout.shape(stored[0].shape)[1] == stored[0].size:
        source = arranging.need(draft, views[0], layout)
        if layer := _with_constant(draft, operator, source, layout.arrange(stored[0])):
            draft.bind(operator, layer, layout)
            return
    sources = operands.as_layers(draft, operator, given, layout)
    shapes = draft.shapes(operator.output, layout)
    draft.bind(operator, _joined(draft, operator, sources, shapes), layout)


def join(
    draft: Draft, operator: Operator, kind: str, sources: list[DraftLayer], shapes: list[ArrayShape]
) -> DraftLayer:
    if len(sources) == 1:
        return sources[0]
    by_probe = zip(*(source.shapes for source in sources), strict=True)
    if [np.broadcast_shapes(*each) for each in by_probe] != shapes:
        raise operands.follows_the_size(operator)
    layer = draft.add(kind, operator, sources, shapes)
    if kind != "mul" and any(source.shapes != shapes for source in sources):
        layer.options["broadcast"] = True
    if all(source.kind != "constant" for source in sources):
        layer.formula = lambda *values: reduce(getattr(np, ops.OPERATIONS[kind].numpy), values)
    return layer


def _joined(
    draft: Draft, operator: Operator, sources: list[DraftLayer], shapes: list[ArrayShape]
) -> DraftLayer:
    if operator.type == "Pow":
        raise operator.refuse("its exponent is not one fixed number")
    layer = join(draft, operator, JOIN_KINDS[operator.type], sources, shapes)
    if operator.type == "Mean":
        layer = elementwise.affine(draft, operator, layer, 1 / len(sources), 0)
    return recognised(draft, layer)


def _before_expanding(
    draft: Draft, operator: Operator, given: list[operands.Operand]
) -> list[operands.Operand]:
    """An Expand is not needed where the operands, broadcast together, have the result's shape."""
    unexpanded = [
        _unrepeated(draft.views[draft.expanded.get(name, name)]) if name in draft.views else operand
        for name, operand in zip(operator.inputs, given, strict=True)
    ]
    by_probe = zip(*(view.shapes for view in operands.views_among(unexpanded)), strict=True)
    whole = [np.broadcast_shapes(*each) for each in by_probe] == draft.shapes(operator.output)
    return unexpanded if whole else given


def _unrepeated(view: View) -> View:
    """With one cell of each axis along which the view only repeats itself."""
    if view.places[0].size <= prod(view.layer.shapes[0]):
        return view
    places = view.places
    for axis in range(view.ndim):
        if all((each == each.take([0], axis)).all() for each in places):
            places = [each.take([0], axis) for each in places]
    return View(view.layer, places, view.operator)


def _with_constant(
    draft: Draft, operator: Operator, x: DraftLayer, array: Array
) -> DraftLayer | None:
    """The layer for a constant that is one number, or one for each channel, if there is one."""
    values, constant_is_first = array.ravel().astype(float), operator.inputs[0] not in draft.views

    def affine(scale: Any, shift: Any = 0, source: DraftLayer = x) -> DraftLayer:
        return elementwise.affine(draft, operator, source, scale, shift)

    match operator.type, constant_is_first:
        case "Add" | "Sum", _:
            layer = affine(1, values)
        case "Sub", _:
            layer = affine(-1, values) if constant_is_first else affine(1, -values)
        case "Mul", _:
            layer = affine(values)
        case "Div", False if values.all():
            layer = affine(1 / values)
        case "Div", True:
            layer = affine(values, source=elementwise.reciprocal(draft, operator, x))
        case "Max", _ if values.size == 1:
            layer = elementwise.clamp(draft, operator, x, values, None)
        case "Min", _ if values.size == 1:
            layer = elementwise.clamp(draft, operator, x, None, values)
        case "Pow", False if values.size == 1:
            layer = elementwise.power(draft, operator, x, values.item())
        case "Pow", True if (values > 0).all():
            layer = function(draft, operator, affine(np.log(values)), "exp")
        case _:
            return None
    return recognised(draft, layer)
