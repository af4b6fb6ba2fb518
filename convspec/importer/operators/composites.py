"""Recognising a function that an exporter spelt out in several operators.

There are many spellings of each, so they are not matched as patterns. The last few layers are
computed on sample values, and compared with each function that a spec has.
"""

from functools import cache
from typing import Any

import numpy as np

from convspec.backends.numpy import pointwise
from convspec.graph import ops
from convspec.importer.draft import Draft
from convspec.importer.layer import Layer, short
from convspec.importer.operators import normalising
from convspec.support.arrays import Array

_FUNCTIONS: tuple[str, ...] = (
    "relu", "relu6", "gelu", "silu", "mish", "hard_sigmoid", "hard_swish", "sigmoid", "abs",
)  # fmt: skip
_LONGEST_SPELLING = 20
_TOLERANCE = 2e-6
_TAIL = np.geomspace(8, 1e30, 60)
_GRID = np.concatenate([-_TAIL, np.linspace(-8, 8, 129) + 0.013, [0], _TAIL])[:, None]


@np.errstate(all="ignore")
def recognised(draft: Draft, layer: Layer) -> Layer:
    """One layer that does the work of this one and those before it, or else this one."""
    for origin, steps in _spellings(layer):
        across = any(step.kind == "reduction" for step in steps)
        if layer.shapes == origin.shapes and (
            found := (_normalisation if across else _activation)(draft, origin, steps)
        ):
            return found
    return layer


def _spellings(layer: Layer) -> list[tuple[Layer, list[Layer]]]:
    """Each earlier layer that this one is a formula of, with the steps between; longest first."""
    spellings, steps, waiting = [], list[Layer](), {layer}
    while len(steps) < _LONGEST_SPELLING:
        latest = max(waiting, key=lambda each: each.position)
        if not latest.formula:
            break
        steps.insert(0, latest)
        waiting = waiting - {latest} | set(latest.sources)
        if len(waiting) == 1:
            spellings.append((next(iter(waiting)), [*steps]))
    return spellings[::-1]


def _compute(origin: Layer, steps: list[Layer], sample: Array) -> Array:
    values: dict[Layer, Any] = {origin: sample}
    for step in steps:
        assert step.formula
        values[step] = step.formula(*(values[source] for source in step.sources))
    return np.asarray(values[steps[-1]])


@cache
def _curves() -> Array:
    return np.array([pointwise.activation(_GRID, ops.Activation(name)) for name in _FUNCTIONS])


def _activation(draft: Draft, origin: Layer, steps: list[Layer]) -> Layer | None:
    if any(array.size > 1 for step in steps for array in step.weights.values()):
        return _prelu(draft, origin, steps)
    curve, last = _compute(origin, steps, _GRID), steps[-1]
    close = np.abs(_curves() - curve) <= _TOLERANCE * np.maximum(np.abs(_curves()), 1)
    for name in np.array(_FUNCTIONS)[close.all((1, 2))].tolist():
        if len(steps) == 1 and last.kind == name:
            return last
        op = ops.Activation(name)
        layer = draft.add(name, last.operator, [origin], origin.shapes)
        layer.formula = lambda x, op=op: pointwise.activation(x, op)
        return layer
    slope = short(curve[0, 0] / _GRID[0, 0])
    if len(steps) > 1 and 0 < slope < 1 and _is_near(curve, np.maximum(_GRID, _GRID * slope)):
        return draft.add(
            "leaky_relu", last.operator, [origin], origin.shapes, options={"slope": slope}
        )
    return None


def _prelu(draft: Draft, origin: Layer, steps: list[Layer]) -> Layer | None:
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


def _normalisation(draft: Draft, origin: Layer, steps: list[Layer]) -> Layer | None:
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
            return normalising.norm(draft, "layer_norm", operator, origin, eps, gain, bias)
    return None


def _is_near(actual: Array, expected: Array) -> bool:
    return np.allclose(actual, expected, _TOLERANCE, _TOLERANCE)
