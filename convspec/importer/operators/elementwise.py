"""Operators that act on each value alone."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from convspec.importer import arranging, choosing
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer, View, short
from convspec.importer.model import Operator
from convspec.importer.operators import operands
from convspec.importer.operators.composites import function, recognised

_ACTIVATIONS = {
    "Abs": "abs",
    "Exp": "exp",
    "Gelu": "gelu",
    "HardSwish": "hard_swish",
    "Log": "log",
    "Mish": "mish",
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Softplus": "softplus",
    "Sqrt": "sqrt",
    "Tanh": "tanh",
}
UNARY = (
    *_ACTIVATIONS, "Celu", "Clip", "Elu", "HardSigmoid", "LeakyRelu", "Neg", "Reciprocal", "Selu",
    "Softsign", "Swish",
)  # fmt: skip
#: These import only as steps of a function that a spec has.
STEPS: dict[str, Callable[..., Any]] = {
    "Erf": np.vectorize(math.erf),
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Where": np.where,
}
_SELU_ALPHA, _SELU_GAMMA = short(1.6732632423543772), short(1.0507009873554805)
_NO_LIMIT = 1e38
_NO_LAYER = "no layer computes it, alone or with the operators around it"


def unary(draft: Draft, operator: Operator) -> None:
    """It does not matter where the values are, so a view passes through."""
    view = draft.view(operator)
    draft.views[operator.output] = view.on(recognised(draft, _unary(draft, operator, view.layer)))


def step(draft: Draft, operator: Operator) -> None:
    """Its operands must be numbers, or tensors that are laid out alike."""
    given = operands.operands(draft, operator)
    views = operands.views_among(given)
    if not laid_out_alike(views) or any(
        each.size > 1 for each in given if not isinstance(each, View)
    ):
        raise operator.refuse(_NO_LAYER)

    def formula(*tensors: Any) -> Any:
        rest = iter(tensors)
        values = (next(rest) if isinstance(each, View) else each.item() for each in given)
        return STEPS[operator.type](*values)

    sources, blocker = [view.layer for view in views], operator.refuse(_NO_LAYER)
    layer = draft.add(
        "step", operator, sources, sources[0].shapes, formula=formula, blocker=blocker
    )
    draft.bind_view(operator, views[0].on(recognised(draft, layer)))


def prelu(draft: Draft, operator: Operator) -> None:
    slopes, view = draft.constant(operator, 1), draft.view(operator)
    axes = [axis for axis in range(-slopes.ndim, 0) if slopes.shape[axis] > 1]
    if len(axes) > 1:
        raise operator.refuse("its slopes differ from one position to the next")
    if not axes:
        draft.views[operator.output] = view.on(_leaky(draft, operator, view.layer, slopes.item()))
        return
    source, layout = choosing.with_channels(draft, operator, axes[0])
    draft.add_result("prelu", operator, [source], layout, weights={"weight": slopes.ravel()})


def laid_out_alike(views: list[View]) -> bool:
    first, *others = views
    return all(
        view.layer.shapes == first.layer.shapes and arranging.same(view.places, first.places)
        for view in others
    )


def affine(draft: Draft, operator: Operator, x: DraftLayer, scale: Any, shift: Any) -> DraftLayer:
    """The numbers are kept as weights until it is known which layer will hold them."""
    scale, shift = np.ravel(scale).astype(float), np.ravel(shift).astype(float)
    layer = draft.add("affine", operator, [x], x.shapes, formula=lambda x: x * scale + shift)
    layer.weights = {"scale": scale, "shift": shift}
    return layer if layer.learned or (scale != 1).any() or shift.any() else x


def clamp(draft: Draft, operator: Operator, x: DraftLayer, *limits: Any) -> DraftLayer:
    """`limits` are the lowest and the highest value, or None."""
    low, high = (
        None if limit is None or abs(limit.item()) >= _NO_LIMIT else short(limit.item())
        for limit in limits
    )
    if low is None and high is None:
        return x
    if low is not None and high is not None and low >= high:
        raise operator.refuse("its limits leave one value")
    layer = draft.add("clamp", operator, [x], x.shapes, options={"range": [low, high]})
    layer.formula = lambda x: np.clip(x, low, high)
    return layer


def power(draft: Draft, operator: Operator, x: DraftLayer, exponent: float) -> DraftLayer:
    if exponent < 0:
        return reciprocal(draft, operator, power(draft, operator, x, -exponent))
    if exponent == 1:
        return x
    if exponent == 0.5:
        return function(draft, operator, x, "sqrt")
    if exponent in range(2, 17):
        factors = [x] * int(exponent)
        return draft.add("mul", operator, factors, x.shapes, formula=lambda *x: math.prod(x))
    if float(exponent).is_integer():
        raise operator.refuse(f"no layer raises to the power {short(exponent)}")
    logarithm = function(draft, operator, x, "log")
    return function(draft, operator, affine(draft, operator, logarithm, exponent, 0), "exp")


def reciprocal(draft: Draft, operator: Operator, x: DraftLayer) -> DraftLayer:
    one = operands.constant(draft, operator, np.ones([1] * len(x.shapes[0])))
    one.learned = one.options["learn"] = False
    options = {"broadcast": True}
    return draft.add("div", operator, [one, x], x.shapes, options=options, formula=np.reciprocal)


def _unary(draft: Draft, operator: Operator, x: DraftLayer) -> DraftLayer:
    attribute = operator.attributes.get

    def scaled(layer: DraftLayer, scale: float, shift: float = 0) -> DraftLayer:
        return affine(draft, operator, layer, scale, shift)

    def applied(name: str, layer: DraftLayer = x) -> DraftLayer:
        return function(draft, operator, layer, name)

    def elu(layer: DraftLayer, alpha: float) -> DraftLayer:
        options = {} if alpha == 1 else {"alpha": short(alpha)}
        return draft.add("elu", operator, [layer], x.shapes, options=options)

    match operator.type:
        case "Celu":
            alpha = attribute("alpha", 1)
            return scaled(elu(scaled(x, 1 / alpha), 1), alpha)
        case "Clip":
            low, high = draft.constant(operator, 1, "min"), draft.constant(operator, 2, "max")
            return clamp(draft, operator, x, low, high)
        case "Elu":
            return elu(x, attribute("alpha", 1))
        case "Gelu" if attribute("approximate") == "tanh":
            return applied("gelu_tanh")
        case "HardSigmoid":
            scale, shift = short(6 * attribute("alpha", 0.2)), 6 * attribute("beta", 0.5) - 3
            return applied("hard_sigmoid", scaled(x, scale, shift))
        case "LeakyRelu":
            return _leaky(draft, operator, x, attribute("alpha", 0.01))
        case "Neg":
            return scaled(x, -1)
        case "Reciprocal":
            return reciprocal(draft, operator, x)
        case "Selu":
            alpha, gamma = attribute("alpha", _SELU_ALPHA), attribute("gamma", _SELU_GAMMA)
            usual = np.allclose([alpha, gamma], [_SELU_ALPHA, _SELU_GAMMA], 1e-6)
            return applied("selu") if usual else scaled(elu(x, alpha), gamma)
        case "Softsign":
            return draft.add("div", operator, [x, scaled(applied("abs"), 1, 1)], x.shapes)
        case "Swish":
            alpha = attribute("alpha", 1)
            return scaled(applied("silu", scaled(x, alpha)), 1 / alpha)
    return applied(_ACTIVATIONS[operator.type])


def _leaky(draft: Draft, operator: Operator, x: DraftLayer, slope: float) -> DraftLayer:
    options = {} if short(slope) == 0.01 else {"slope": short(slope)}
    return draft.add("leaky_relu", operator, [x], x.shapes, options=options)
