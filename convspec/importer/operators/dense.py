"""Matrix products."""

from math import prod

import numpy as np

from convspec.importer import layouts
from convspec.importer.draft import Draft
from convspec.importer.layer import Layer
from convspec.importer.operators.windowed import CONV_DEFAULTS
from convspec.importer.probing import Shape
from convspec.importer.source import Operator
from convspec.support.arrays import Array


def product(draft: Draft, operator: Operator) -> None:
    """A linear layer, or a 1×1 convolution where the product is taken at every position."""
    attributes, view = operator.attributes, draft.view(operator)
    if operator.inputs[1] in draft.views:
        raise operator.refuse("it multiplies two computed tensors, as attention does")
    matrix, bias = draft.constant(operator, 1), draft.constant(operator, 2)
    if matrix.ndim != 2 or attributes.get("transA") or view.places[0].ndim < 2:
        raise operator.refuse("it is not a batch times a matrix")
    weight = matrix if attributes.get("transB") else matrix.T
    weight = weight * attributes["alpha"] if attributes.get("alpha", 1) != 1 else weight
    features, shapes = len(weight), draft.shapes(operator.output, last=True)
    if rank := len(shapes[0]) - 2:
        source, weight = (
            layouts.settle(draft, operator.inputs[0], True),
            weight[:, :, *[None] * rank],
        )
        kind, options = "conv", {"channels": features, "kernel": 1, **CONV_DEFAULTS}
    else:
        kind, options = "linear", {"features": features}
        source, order = _flat(draft, operator)
        weight = weight if order is None else weight[:, np.argsort(order)]
    weights = {"weight": weight}
    if bias is not None:
        if bias.size not in (1, features) or bias.shape[:-1] not in ((), (1,)):
            raise operator.refuse("its bias differs from one sample to the next")
        weights["bias"] = np.broadcast_to(bias.ravel() * attributes.get("beta", 1), features)
    options["bias"] = bias is not None
    layer = draft.add(kind, operator, [source], shapes, options=options, weights=weights)
    draft.bind(operator, layer, last=True)


def _flat(draft: Draft, operator: Operator) -> tuple[Layer, Array | None]:
    """The flat input, and the order in which the model has its features if that is another.
    Keras flattens position by position, and a spec channel by channel."""
    view = draft.view(operator)
    flat: list[Shape] = [(shape[0], prod(shape[1:])) for shape in view.layer.shapes]
    order, plain = view.places[0][0], draft.places(flat)
    reordered = (
        flat == [each.shape for each in view.places]
        and not layouts.same(view.places, plain)
        and np.array_equal(np.sort(order), plain[0][0])
        and layouts.same(view.places, [each[:, order] for each in plain])
    )
    if not reordered:
        return layouts.settle(draft, operator.inputs[0], False), None
    layer = view.layer
    return draft.add("flatten", view.mover, [layer], flat) if layer.rank else layer, order
