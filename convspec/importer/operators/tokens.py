"""What is done to an input's tokens on the way to an embedding.

Keras adds the vocabulary's size to negative tokens. Such arithmetic is computed on every token,
and the look-up is an `embedding` if each comes through as it was.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from convspec.importer.axis_layout import AxisLayout
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer
from convspec.importer.model import Operator

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Cast": np.asarray,
    "Identity": np.asarray,
    "Less": np.less,
    "Mul": np.multiply,
    "Not": np.logical_not,
    "Where": np.where,
}


def start(draft: Draft, name: str, layer: DraftLayer) -> None:
    tables = (tensor.dims for tensor in draft.model.stored.values())
    draft.tokens[name] = layer, np.arange(max((dims[0] for dims in tables if dims), default=0))


def translate(draft: Draft, operator: Operator) -> None:
    """An operator that reads tokens."""
    if operator.type == "Gather":
        _embedding(draft, operator)
        return
    layers = {draft.tokens[name][0] for name in operator.inputs if name in draft.tokens}
    if operator.type not in ARITHMETIC or len(layers) > 1:
        raise operator.refuse("tokens can only be looked up in an `embedding`")
    operands = []
    for index, name in enumerate(operator.inputs):
        value = draft.tokens[name][1] if name in draft.tokens else draft.constant(operator, index)
        if name not in draft.tokens and value.size > 1:
            raise operator.refuse("it treats each position's token differently")
        operands.append(value.ravel())
    result = ARITHMETIC[operator.type](*operands)
    if operator.type == "Cast":
        result = result.astype(helper.tensor_dtype_to_np_dtype(operator.attributes["to"]))
    draft.tokens[operator.output] = layers.pop(), result


def _embedding(draft: Draft, operator: Operator) -> None:
    table = draft.constant(operator, 0)
    source, tokens = draft.tokens[operator.inputs[1]]
    if table.ndim != 2 or operator.attributes.get("axis", 0):
        raise operator.refuse("it does not look tokens up in the rows of a table")
    shapes = draft.shapes(operator.inputs[1])
    if shapes != source.shapes or (tokens != np.arange(len(tokens)))[: len(table)].any():
        raise operator.refuse("its tokens are not the input's own")
    layout = AxisLayout.last(len(shapes[0]) + 1)
    options, weights = {"tokens": table.shape[0], "channels": table.shape[1]}, {"weight": table}
    draft.add_result("embedding", operator, [source], layout, options=options, weights=weights)
