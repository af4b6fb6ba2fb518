"""Recognising a function that an exporter spelt out in several operators.

There are many spellings of each, so they are not matched as patterns. The last few layers are
computed on sample values, and compared with each function that a spec has.
"""

from functools import cache, partial
from typing import Any

import numpy as np

from convspec.backends.numpy import pointwise
from convspec.graph import ops
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer, short
from convspec.importer.model import Operator
from convspec.support.arrays import Array

_FUNCTIONS: tuple[str, ...] = (
    "abs", "elu", "gelu", "gelu_tanh", "hard_sigmoid", "hard_swish", "mish", "relu", "relu6",
    "sigmoid", "silu", "softplus",
)  # fmt: skip
_LONGEST_SPELLING = 20
_TOLERANCE = 2e-6
_ZERO = 1e-13
_TAIL = np.geomspace(8, 1e30, 60)
_GRID = np.concatenate([-_TAIL, np.linspace(-8, 8, 129) + 0.013, [0], _TAIL])[:, None]


@np.errstate(all="ignore")
def recognised(draft: Draft, layer: DraftLayer) -> DraftLayer:
    """One layer that does the work of this one and those before it, or else this one."""
    for origin, steps in _spellings(layer):
        across = any(step.kind == "reduce" for step in steps)
        if layer.shapes == origin.shapes and (
            found := (_normalisation if across else _activation)(draft, origin, steps)
        ):
            return found
    return layer


def function(draft: Draft, operator: Operator, x: DraftLayer, name: str) -> DraftLayer:
    formula = partial(pointwise.activation, op=ops.Activation(name))
    return draft.add(name, operator, [x], x.shapes, formula=formula)


def norm(
    draft: Draft,
    kind: str,
    operator: Operator,
    source: DraftLayer,
    eps: float,
    gain: Any,
    bias: Any,
    **options: Any,
) -> DraftLayer:
    """A gain or a bias is one number, or one for each group or channel."""
    weights = {
        key: np.repeat(np.ravel(values), source.channels // np.size(values))
        for key, values in (("weight", gain), ("bias", 0.0 if bias is None else bias))
    }
    options |= {} if short(eps) == 1e-5 else {"eps": short(eps)}
    return draft.add(kind, operator, [source], source.shapes, options=options, weights=weights)


def _spellings(layer: DraftLayer) -> list[tuple[DraftLayer, list[DraftLayer]]]:
    """Each earlier layer that this one is a formula of, with the steps between; longest first."""
    spellings, steps, waiting = [], list[DraftLayer](), {layer}
    while len(steps) < _LONGEST_SPELLING:
        latest = max(waiting, key=lambda each: each.position)
        if not latest.formula:
            break
        steps.insert(0, latest)
        waiting = waiting - {latest} | set(_operands(latest))
        if len(waiting) == 1:
            spellings.append((next(iter(waiting)), [*steps]))
    return spellings[::-1]


def _operands(step: DraftLayer) -> list[DraftLayer]:
    """A formula holds its constants itself."""
    return [source for source in step.sources if source.kind != "constant"]


def _compute(origin: DraftLayer, steps: list[DraftLayer], sample: Array) -> Array:
    values: dict[DraftLayer, Any] = {origin: sample}
    for step in steps:
        assert step.formula
        values[step] = step.formula(*(values[source] for source in _operands(step)))
    return np.asarray(values[steps[-1]])


@cache
def _curves() -> Array:
    return np.array([pointwise.activation(_GRID, ops.Activation(name)) for name in _FUNCTIONS])


def _activation(draft: Draft, origin: DraftLayer, steps: list[DraftLayer]) -> DraftLayer | None:
    if any(step.learned for step in steps):
        return None
    if any(array.size > 1 for step in steps for array in step.weights.values()):
        return _prelu(draft, origin, steps)
    curve, last = _compute(origin, steps, _GRID), steps[-1]
    close = np.abs(_curves() - curve) <= _TOLERANCE * np.maximum(np.abs(_curves()), 1)
    # A tiny number in place of zero is there to be divided by, and must stay.
    close &= (_curves() != 0) | (np.abs(curve) < _ZERO)
    for name in np.array(_FUNCTIONS)[close.all((1, 2))].tolist():
        if len(steps) == 1 and last.kind == name:
            return last
        return function(draft, last.operator, origin, name)
    slope = short(curve[0, 0] / _GRID[0, 0])
    if len(steps) > 1 and 0 < slope < 1 and _is_near(curve, np.maximum(_GRID, _GRID * slope)):
        return draft.add(
            "leaky_relu", last.operator, [origin], origin.shapes, options={"slope": slope}
        )
    return None


def _prelu(draft: Draft, origin: DraftLayer, steps: list[DraftLayer]) -> DraftLayer | None:
    """Keras's is relu(x) - slopes × relu(-x)."""
    if [step.kind for step in steps if step.kind != "affine"] != ["relu", "relu", steps[-1].kind]:
        return None
    curves = _compute(origin, steps, _GRID)
    slopes = curves[0] / _GRID[0]
    if not _is_near(curves, np.where(_GRID > 0, _GRID, _GRID * slopes)):
        return None
    return draft.add(
        "prelu", steps[-1].operator, [origin], origin.shapes, weights={"weight": slopes}
    )


def _normalisation(draft: Draft, origin: DraftLayer, steps: list[DraftLayer]) -> DraftLayer | None:
    """The rows of the sample differ in scale, so that only the right `eps` fits."""
    scales = np.geomspace(1e-4, 100, 24)[:, None]
    sample = np.random.default_rng(0).normal(0.5, 1, (len(scales), origin.channels)) * scales
    result, operator = _compute(origin, steps, sample), steps[-1].operator
    if result.shape != sample.shape or not np.isfinite(result).all():
        return None
    if _is_near(result, pointwise.activation(sample, ops.Activation("l2_norm"))):
        return draft.add("l2_norm", operator, [origin], origin.shapes)
    shifts = [step.weights["shift"] for step in steps if step.kind == "affine"]
    for eps in (shift.item() for shift in shifts if shift.size == 1 and shift > 0):
        standard = pointwise.standardized(sample, 1, eps)
        centred = standard - standard.mean(0)
        gain = (centred * result).sum(0) / (centred * centred).sum(0)
        bias = (result - standard * gain).mean(0)
        if _is_near(result, standard * gain + bias):
            layer = norm(draft, "layer_norm", operator, origin, eps, gain, bias)
            layer.learned = any(step.learned for step in steps)
            return layer
    return None


def _is_near(actual: Array, expected: Array) -> bool:
    return np.allclose(actual, expected, _TOLERANCE, _TOLERANCE)
