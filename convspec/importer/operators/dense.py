"""Matrix products."""

import re
from collections.abc import Hashable
from math import prod

import numpy as np

from convspec.importer import arranging, choosing
from convspec.importer.axis_layout import ArrayShape, AxisLayout
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer, View
from convspec.importer.model import Operator
from convspec.importer.operators import operands
from convspec.importer.operators.windowed import CONV_DEFAULTS
from convspec.support.arrays import Array


def product(draft: Draft, operator: Operator) -> None:
    left, right = operands.operands(draft, operator)[:2]
    if isinstance(left, View) and not isinstance(right, View) and right.ndim == 2:
        _linear(draft, operator, left, right)
    elif operator.type == "Gemm":
        raise operator.refuse("it is not a batch times a stored matrix")
    else:
        _matmul(draft, operator, [left, right])


def einsum(draft: Draft, operator: Operator) -> None:
    """A product of two operands is a `matmul`, once their axes are grouped by what it does."""
    given = operands.operands(draft, operator)
    rank = len(draft.shapes(operator.output)[0])
    terms = re.split(",|->", operator.attributes["equation"].replace(" ", ""))
    if len(given) != 2 or len(terms) != 3:
        raise operator.refuse("it is not a product of two operands with a stated result")
    # Digits stand for the axes of an ellipsis, counted from the last.
    left, right, result = (
        term.replace("...", "9876543210"[7 + len(term) - ndim :])
        for term, ndim in zip(terms, (given[0].ndim, given[1].ndim, rank), strict=True)
    )
    batch = {
        term[axis]
        for term, each in zip((left, right), given, strict=True)
        if isinstance(each, View) and (axis := choosing.batch_axis(each)) is not None
    }
    if len(batch) > 1 or not batch <= {*result} or (not batch and max(draft.batches) > 1):
        raise operator.refuse(choosing.MIXES_SAMPLES)
    kept = [letter for letter in result if letter not in batch]
    shared = [letter for letter in kept if letter in left and letter in right]
    rows, columns = ([x for x in kept if x in term and x not in shared] for term in (left, right))
    inner = [letter for letter in left if letter in right and letter not in result]

    def layout(term: str, *matrix: list[str]) -> AxisLayout:
        groups = [[*batch], *([shared] if shared else []), *matrix]
        found = AxisLayout.of([term.index(x) for x in group if x in term] for group in groups)
        if sorted(found.order) != [*range(len(term))]:
            raise operator.refuse("it takes a diagonal, or sums over an axis of one operand")
        return found

    sources = [
        *operands.as_layers(draft, operator, given[:1], layout(left, rows, inner)),
        *operands.as_layers(draft, operator, given[1:], layout(right, inner, columns)),
    ]
    draft.add_result("matmul", operator, sources, layout(result, rows, columns))


def _linear(draft: Draft, operator: Operator, view: View, matrix: Array) -> None:
    """A linear layer, or a 1×1 convolution where the product is taken at every position."""
    attributes, bias = operator.attributes, draft.constant(operator, 2)
    if attributes.get("transA"):
        raise operator.refuse(choosing.MIXES_SAMPLES)
    weight = matrix if attributes.get("transB") else matrix.T
    weight = weight * attributes["alpha"] if attributes.get("alpha", 1) != 1 else weight
    features = len(weight)
    if view.ndim == 2 and choosing.batch_axis(view) == 0:
        (source, order), layout = _flat(draft, view), AxisLayout.first(2)
        weight = weight if order is None else weight[:, np.argsort(order)]
    else:
        source, layout = choosing.with_channels(draft, operator, -1)
    if source.rank:
        kind, options = "conv", {"channels": features, "kernel": 1, **CONV_DEFAULTS}
    else:
        kind, options = "linear", {"features": features}
    weights = {"weight": weight[:, :, *[None] * source.rank]}
    if bias is not None:
        if bias.size not in (1, features) or bias.shape[:-1] not in ((), (1,)):
            raise operator.refuse("its bias differs from one sample to the next")
        weights["bias"] = np.broadcast_to(bias.ravel() * attributes.get("beta", 1), features)
    options["bias"] = bias is not None
    draft.add_result(kind, operator, [source], layout, options=options, weights=weights)


def _matmul(draft: Draft, operator: Operator, given: list[operands.Operand]) -> None:
    rank = len(draft.shapes(operator.output)[0])
    if any(each.ndim < 2 for each in given):
        raise operator.refuse("it multiplies by a vector")
    roles: list[Hashable] = [*operands.broadcasting_roles(given, rank)[:-2], "rows", "columns"]
    layout = choosing.choose(draft, operator, operands.views_among(given), roles, lambda _: False)
    draft.add_result("matmul", operator, operands.as_layers(draft, operator, given, layout), layout)


def _flat(draft: Draft, view: View) -> tuple[DraftLayer, Array | None]:
    """The flat input, and the order in which the model has its features if that is another.
    Keras flattens position by position, and a spec channel by channel."""
    flat: list[ArrayShape] = [(shape[0], prod(shape[1:])) for shape in view.layer.shapes]
    order, plain = view.places[0][0], draft.places(flat)
    reordered = (
        flat == view.shapes
        and not arranging.same(view.places, plain)
        and np.array_equal(np.sort(order), plain[0][0])
        and arranging.same(view.places, [each[:, order] for each in plain])
    )
    if not reordered:
        return arranging.channels_first(draft, view), None
    layer = view.layer
    return draft.add("flatten", view.operator, [layer], flat) if layer.rank else layer, order
