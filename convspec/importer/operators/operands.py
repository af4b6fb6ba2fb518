"""The operands of an operator that has several, any of which may be a constant."""

from collections.abc import Hashable, Sequence

import numpy as np

from convspec.importer import arranging
from convspec.importer.axis_layout import AxisLayout
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import FIX_THE_SIZE, DraftLayer, View
from convspec.importer.model import BlockerError, Operator
from convspec.importer.operators.grids import grid
from convspec.support.arrays import Array

Operand = View | Array


def operands(draft: Draft, operator: Operator) -> list[Operand]:
    return [
        draft.views[name] if name in draft.views else _constant_operand(draft, operator, index)
        for index, name in enumerate(operator.inputs)
    ]


def views_among(given: Sequence[Operand]) -> list[View]:
    return [each for each in given if isinstance(each, View)]


def broadcasting_roles(given: Sequence[Operand], rank: int) -> list[Hashable]:
    """Axes can be merged if the same operands are broadcast along them."""
    roles: list[Hashable] = []
    for axis in range(-rank, 0):
        spans = [_spans(each, axis) for each in given]
        # Along the batch every tensor spans the axis, and no constant does.
        as_batch = spans == [isinstance(each, View) for each in given] or not any(spans)
        roles.append(None if as_batch else tuple(spans))
    return roles


def as_layers(
    draft: Draft, operator: Operator, given: Sequence[Operand], layout: AxisLayout
) -> list[DraftLayer]:
    return [
        arranging.need(draft, each, layout)
        if isinstance(each, View)
        else constant(draft, operator, layout.arrange(each))
        for each in given
    ]


def constant(draft: Draft, operator: Operator, arranged: Array) -> DraftLayer:
    """`arranged` has a batch axis, along which it must not change."""
    if (arranged != arranged[:1]).any():
        raise operator.refuse("its constant differs from one sample to the next")
    weight = arranged[0].astype(np.float32)
    shapes = [(batch, *weight.shape) for batch in draft.batches]
    layer = draft.add("constant", operator, [], shapes, weights={"weight": weight})
    layer.options = {"shape": list(weight.shape), "learn": layer.learned}
    return layer


def follows_the_size(operator: Operator) -> BlockerError:
    return operator.refuse("its constant follows the input's size", FIX_THE_SIZE)


def _spans(operand: Operand, axis: int) -> bool:
    shapes = operand.shapes if isinstance(operand, View) else [operand.shape]
    return any(len(shape) >= -axis and shape[axis] != 1 for shape in shapes)


def _constant_operand(draft: Draft, operator: Operator, index: int) -> Operand:
    """One that was only expanded to the input's batch or size is taken as it was before."""
    values = draft.values(operator, index)
    first: Array = values[0]
    if all(each is first for each in values):
        return first
    rank = len(draft.shapes(operator.output)[0])
    if all(each.ndim == first.ndim <= rank for each in values):
        sizes = zip(*(each.shape for each in values), strict=True)
        unexpanded: Array = first[tuple(slice(1 if len({*x}) > 1 else None) for x in sizes)]
        if all((each == unexpanded).all() for each in values):
            return unexpanded
        with_batch = [each.reshape(AxisLayout.first(rank).padded(each.shape)) for each in values]
        if view := grid(draft, operator, with_batch):
            return view
    raise follows_the_size(operator)
