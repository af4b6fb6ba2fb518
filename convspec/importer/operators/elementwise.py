"""Operators that act on each value alone, or on the values at one place in several tensors."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from convspec.backends.numpy import pointwise
from convspec.graph import ops
from convspec.importer import layouts
from convspec.importer.draft import Draft
from convspec.importer.layer import Layer, short
from convspec.importer.operators.composites import recognised
from convspec.importer.source import Operator
from convspec.support.arrays import Array

BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "Add": np.add,
    "Sum": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Max": np.maximum,
    "Min": np.minimum,
}
_ACTIVATIONS: dict[str, str] = {
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
    "Abs": "abs",
    "HardSwish": "hard_swish",
    "Mish": "mish",
    "Gelu": "gelu",
    "Elu": "elu",
    "Swish": "silu",
}
#: These import only as steps of a function that a spec has.
_STEPS: dict[str, Callable[[Array], Any]] = {
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "Log": np.log,
    "Reciprocal": np.reciprocal,
    "Softplus": partial(np.logaddexp, 0),
    "Sqrt": np.sqrt,
}
UNARY = (*_ACTIVATIONS, *_STEPS, "Clip", "HardSigmoid", "LeakyRelu", "Neg")
_JOINS = {"Add": "add", "Sum": "add", "Sub": "sub", "Mul": "mul"}
_NO_LIMIT = 1e38
#: Moving values to a limit further off than this, and back, would cost them their precision.
_FAR_LIMIT = 16


def affine(draft: Draft, operator: Operator, source: Layer, scale: Any, shift: Any) -> Layer:
    """The numbers are kept as weights until it is known which layer will hold them."""
    scale, shift = np.ravel(scale).astype(float), np.ravel(shift).astype(float)
    if (scale == 1).all() and not shift.any():
        return source
    layer = draft.add("affine", operator, [source], source.shapes)
    layer.weights, layer.formula = {"scale": scale, "shift": shift}, lambda x: x * scale + shift
    return layer


def unary(draft: Draft, operator: Operator) -> None:
    """It does not matter where the values are, so a view passes through."""
    view, attributes = draft.view(operator), operator.attributes
    source, alpha = view.layer, attributes.get("alpha")
    if operator.type == "Clip":
        low, high = draft.constant(operator, 1, "min"), draft.constant(operator, 2, "max")
        layer = _clip(draft, operator, source, low, high)
    elif operator.type == "HardSigmoid":
        scale, shift = (
            short(6 * (0.2 if alpha is None else alpha)),
            6 * attributes.get("beta", 0.5) - 3,
        )
        layer = _function(
            draft, operator, affine(draft, operator, source, scale, shift), "hard_sigmoid"
        )
    elif operator.type == "LeakyRelu":
        layer = _leaky_relu(draft, operator, source, 0.01 if alpha is None else alpha)
    elif operator.type == "Neg":
        layer = affine(draft, operator, source, -1, 0)
    elif attributes.get("approximate") == "tanh":
        layer = _tanh_gelu(draft, operator, source)
    elif operator.type in _STEPS:
        layer = _step(draft, operator, [source], _STEPS[operator.type])
    elif alpha not in (None, 1):
        raise operator.refuse(f"its alpha is {short(alpha)}, and a spec's is 1")
    else:
        layer = _function(draft, operator, source, _ACTIVATIONS[operator.type])
    draft.views[operator.output] = view._replace(layer=recognised(draft, layer))


def binary(draft: Draft, operator: Operator) -> None:
    if len(operator.inputs) != 2 and operator.type != "Sum":
        raise operator.refuse("it does not have two operands")
    fixed = [index for index, name in enumerate(operator.inputs) if name not in draft.views]
    if fixed and len(operator.inputs) == 2:
        _with_constant(draft, operator, fixed[0])
        return
    views = [draft.view(operator, index) for index in range(len(operator.inputs))]
    first, shapes = views[0], draft.shapes(operator.output)
    names = [draft.expanded.get(name, name) for name in operator.inputs]
    if names == operator.inputs and all(
        view.layer.shapes == first.layer.shapes and layouts.same(view.places, first.places)
        for view in views
    ):
        layer = _join(draft, operator, [view.layer for view in views])
        draft.views[operator.output] = first._replace(layer=layer)
        return
    names = names if shapes in map(draft.shapes, names) else operator.inputs
    if any(len(draft.shapes(name)[0]) != len(shapes[0]) for name in names):
        raise operator.refuse("its operands differ in their number of axes")
    _, last = layouts.natural(draft, max(names, key=lambda name: draft.views[name].places[0].size))
    sources = [layouts.settle(draft, name, last) for name in names]
    draft.bind(operator, _join(draft, operator, sources, draft.shapes(operator.output, last)), last)


def prelu(draft: Draft, operator: Operator) -> None:
    slopes, view = draft.constant(operator, 1), draft.view(operator)
    if slopes.size == 1:
        layer = _leaky_relu(draft, operator, view.layer, slopes.item())
        draft.views[operator.output] = view._replace(layer=layer)
        return
    source, last = _along_channels(draft, operator, operator.inputs[0], slopes)
    layer = draft.add(
        "prelu", operator, [source], source.shapes, weights={"weight": slopes.ravel()}
    )
    draft.bind(operator, layer, last)


def _with_constant(draft: Draft, operator: Operator, index: int) -> None:
    array, name = draft.constant(operator, index), operator.inputs[1 - index]
    view, values = draft.views[name], array.ravel().astype(float)
    if view.places[0].ndim < array.ndim:
        raise operator.refuse("its constant has more axes than the tensor")
    source, last = view.layer, False
    if array.size > 1:
        source, last = _along_channels(draft, operator, name, array)
    widens = draft.shapes(name) != draft.shapes(operator.output)
    match None if widens else operator.type, index:
        case "Add" | "Sum", _:
            layer = affine(draft, operator, source, 1, values)
        case "Sub", _:
            layer = affine(draft, operator, source, *((1, -values) if index else (-1, values)))
        case "Mul", _:
            layer = affine(draft, operator, source, values, 0)
        case "Div", 1 if values.all():
            layer = affine(draft, operator, source, 1 / values, 0)
        case "Max" | "Min", _ if array.size == 1:
            limits = (array, None) if operator.type == "Max" else (None, array)
            layer = _clip(draft, operator, source, *limits)
        case "Pow", 1 if values.tolist() in ([2], [3]):
            layer = _product(draft, operator, [source] * int(values[0]))
        case _:
            function, order = BINARY[operator.type], 1 if index else -1
            layer = _step(draft, operator, [source], lambda x: function(*(x, values)[::order]))
            layer.weights = {"constant": values}
            layer.shapes = draft.shapes(operator.output, last) if widens else layer.shapes
    layer = recognised(draft, layer)
    if array.size > 1:
        draft.bind(operator, layer, last)
    else:
        draft.views[operator.output] = view._replace(layer=layer)


def _along_channels(
    draft: Draft, operator: Operator, name: str, array: Array
) -> tuple[Layer, bool]:
    """The operand, laid out so that the constant has one value for each of its channels."""
    rank = draft.views[name].places[0].ndim
    axes = [axis for axis, size in enumerate(array.shape, rank - array.ndim) if size > 1]
    if axes == [0] or axes not in ([1], [rank - 1]):
        raise operator.refuse("its constant differs from one position to the next")
    return layouts.settle(draft, name, axes != [1]), axes != [1]


def _join(draft: Draft, operator: Operator, sources: list[Layer], shapes: Any = None) -> Layer:
    shapes, kind = shapes or sources[0].shapes, _JOINS.get(operator.type)
    if len(sources) == 1:
        return sources[0]
    if kind in ("add", "sub"):
        sources = [_stretched(draft, operator, source, shapes, sources) for source in sources]
    formula = BINARY[operator.type] if len(sources) == 2 else None
    layer = draft.add(kind or "step", operator, sources, shapes, formula=formula)
    if not kind or (kind != "mul" and any(source.shapes != shapes for source in sources)):
        layer.refusal = operator.problem(
            "a spec only adds and subtracts equal shapes, and multiplies"
        )
    return recognised(draft, layer)


def _stretched(
    draft: Draft, operator: Operator, source: Layer, shapes: Any, operands: list[Layer]
) -> Layer:
    """Broadcasting over the spatial axes is nearest upsampling."""
    whole = next((each for each in operands if each.shapes == shapes), None)
    if not whole or source.shapes == shapes or source.channels != whole.channels:
        return source
    return draft.add("upsample", operator, [source], shapes, like=whole)


def _step(draft: Draft, operator: Operator, sources: list[Layer], formula: Any) -> Layer:
    refusal = operator.problem("no layer computes it, alone or with the operators around it")
    return draft.add("step", operator, sources, sources[0].shapes, formula=formula, refusal=refusal)


def _function(draft: Draft, operator: Operator, source: Layer, name: str) -> Layer:
    formula = partial(pointwise.activation, op=ops.Activation(name))
    return draft.add(name, operator, [source], source.shapes, formula=formula)


def _leaky_relu(draft: Draft, operator: Operator, source: Layer, slope: float) -> Layer:
    options = {} if short(slope) == 0.01 else {"slope": short(slope)}
    return draft.add("leaky_relu", operator, [source], source.shapes, options=options)


def _product(draft: Draft, operator: Operator, sources: list[Layer]) -> Layer:
    return draft.add("mul", operator, sources, sources[0].shapes, formula=lambda *x: math.prod(x))


def _clip(draft: Draft, operator: Operator, source: Layer, lowest: Any, highest: Any) -> Layer:
    """`relu` or `relu6`, moved and stretched to the limits."""
    low = -_NO_LIMIT if lowest is None else lowest.item()
    high = _NO_LIMIT if highest is None else highest.item()
    if low >= high:
        raise operator.refuse("its limits leave one value")
    if any(_FAR_LIMIT < abs(limit) < _NO_LIMIT for limit in (low, high)):
        return _far_clip(draft, operator, source, low, high)
    if low > -_NO_LIMIT and high < _NO_LIMIT:
        scale, edge = (high - low) / 6, low
    elif low > -_NO_LIMIT or high < _NO_LIMIT:
        scale, edge = (1, low) if low > -_NO_LIMIT else (-1, high)
    else:
        return source
    moved = affine(draft, operator, source, 1 / scale, -edge / scale)
    clipped = _function(draft, operator, moved, "relu6" if high - low < _NO_LIMIT / 2 else "relu")
    return affine(draft, operator, clipped, scale, edge)


def _far_clip(draft: Draft, operator: Operator, x: Layer, low: float, high: float) -> Layer:
    """x + relu(low - x) - relu(x - high), which leaves the values between the limits exact."""
    for limit, sign in ((low, 1), (high, -1)):
        if abs(limit) < _NO_LIMIT:
            excess = _function(
                draft, operator, affine(draft, operator, x, -sign, sign * limit), "relu"
            )
            x = draft.add("add" if sign > 0 else "sub", operator, [x, excess], x.shapes)
    return x


def _tanh_gelu(draft: Draft, operator: Operator, x: Layer) -> Layer:
    """x × sigmoid(2√(2/π) × (x + 0.044715 x³))."""
    factor = 2 * math.sqrt(2 / math.pi)
    inner = affine(draft, operator, _product(draft, operator, [x, x]), 0.044715 * factor, factor)
    gate = _function(draft, operator, _product(draft, operator, [inner, x]), "sigmoid")
    return _product(draft, operator, [gate, x])
