"""Operators that only move values. They act on a view's places."""

from collections.abc import Callable

import numpy as np
import onnx

from convspec.importer import arranging, choosing
from convspec.importer.axis_layout import AxisLayout
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer, View, amounts, as_pairs, short
from convspec.importer.model import Operator
from convspec.importer.operators import operands
from convspec.support.arrays import Array

#: The key of a Dropout node's metadata under which `import_torch` gives the layer's `mode`.
DROPOUT_MODE = "convspec.dropout_mode"


def identity(draft: Draft, operator: Operator) -> None:
    draft.views[operator.output] = draft.view(operator)


def dropout(draft: Draft, operator: Operator) -> None:
    if draft.constant(operator, 2):
        raise operator.refuse("it is in training mode", "export the model in evaluation mode")
    view, ratio = draft.view(operator), draft.constant(operator, 1, "ratio")
    options: dict[str, object] = {"p": 0.5 if ratio is None else short(ratio)}
    for entry in operator.node.metadata_props:
        if entry.key == DROPOUT_MODE and entry.value != "element":
            options["mode"] = entry.value
    if options.get("mode") == "channel" or (draft.model.is_module and view.ndim == 2):
        source = arranging.channels_first(draft, view)
        view = View(source, draft.places(source.shapes), operator)
    if options["p"]:
        layer = draft.add("dropout", operator, [view.layer], view.layer.shapes, options=options)
        view = view.on(layer)
    draft.views[operator.output] = view


def cast(draft: Draft, operator: Operator) -> None:
    if operator.type == "Cast":
        to_float = operator.attributes["to"] == onnx.TensorProto.FLOAT
    elif operator.inputs[1] in draft.model.data:
        to_float = operator.inputs[1] in draft.views
    else:
        to_float = draft.values(operator, 1)[0].dtype == np.float32
    if not to_float:
        raise operator.refuse("a spec computes in float32, and takes integers only as tokens")
    identity(draft, operator)


def reshape(draft: Draft, operator: Operator) -> None:
    shapes = draft.shapes(operator.output)
    _move(draft, operator, lambda x, probe: x.reshape(shapes[probe]))


def transpose(draft: Draft, operator: Operator) -> None:
    _move(draft, operator, lambda x, _: x.transpose(operator.attributes.get("perm")))


def expand(draft: Draft, operator: Operator) -> None:
    shapes = draft.shapes(operator.output)
    _move(draft, operator, lambda x, probe: np.broadcast_to(x, shapes[probe]))
    draft.expanded[operator.output] = operator.inputs[0]


def tile(draft: Draft, operator: Operator) -> None:
    repeats = draft.values(operator, 1)
    _move(draft, operator, lambda x, probe: np.tile(x, repeats[probe]))


def depth_and_space(draft: Draft, operator: Operator) -> None:
    """TensorFlow orders the channels by block and then by colour, and PyTorch the other way: the
    difference is a channel shuffle."""
    factor = operator.attributes["blocksize"]
    source = arranging.channels_first(draft, draft.view(operator))
    shapes, cells = draft.shapes(operator.output), factor * factor
    by_block = operator.attributes.get("mode", "DCR") == "DCR"
    if operator.type == "DepthToSpace":
        if by_block and source.channels > cells:
            options = {"groups": cells}
            source = draft.add(
                "channel_shuffle", operator, [source], source.shapes, options=options
            )
        layer = draft.add("pixel_shuffle", operator, [source], shapes, options={"factor": factor})
    else:
        layer = draft.add("pixel_unshuffle", operator, [source], shapes, options={"factor": factor})
        if by_block and source.channels > 1:
            options = {"groups": source.channels}
            layer = draft.add("channel_shuffle", operator, [layer], shapes, options=options)
    draft.bind(operator, layer)


def concat(draft: Draft, operator: Operator) -> None:
    rank = len(draft.shapes(operator.output)[0])
    axis = operator.attributes["axis"] % rank
    if found := _reassembled(draft, operator, axis):
        draft.bind(operator, _wrapped_at_once(draft, found[0]), found[1])
        return
    given = operands.operands(draft, operator)
    given = [each for each in given if isinstance(each, View) or each.size]
    views = operands.views_among(given)

    def suits(layout: AxisLayout) -> bool:
        return choosing.leads(layout, axis, views)

    roles = choosing.roles_of([axis], views[0])
    layout = choosing.choose(draft, operator, views, roles, suits, grows=axis)
    sources = operands.as_layers(draft, operator, given, layout)
    layer = concatenated(draft, operator, sources, layout.group_of(axis))
    if layer.shapes != draft.shapes(operator.output, layout):
        raise operands.follows_the_size(operator)
    draft.bind(operator, layer, layout)


def concatenated(
    draft: Draft, operator: Operator, sources: list[DraftLayer], axis: int
) -> DraftLayer:
    """`axis` counts from the batch."""
    if len(sources) == 1:
        return sources[0]
    shapes = []
    for parts in zip(*(source.shapes for source in sources), strict=True):
        if len({(*shape[:axis], *shape[axis + 1 :]) for shape in parts}) > 1:
            raise operands.follows_the_size(operator)
        length = sum(shape[axis] for shape in parts)
        shapes.append((*parts[0][:axis], length, *parts[0][axis + 1 :]))
    return draft.add("concat", operator, sources, shapes, options=axis_option(axis))


def axis_option(axis: int) -> dict[str, int]:
    """A spec counts its axes from the channels."""
    return {"axis": axis - 1} if axis > 1 else {}


def _move(draft: Draft, operator: Operator, how: Callable[[Array, int], Array]) -> None:
    """`how` takes the places and the index of their probe."""
    view = draft.view(operator)
    moved = View(view.layer, [how(x, probe) for probe, x in enumerate(view.places)], operator)
    draft.views[operator.output] = moved
    if found := arranging.rearranged(draft, moved):
        draft.bind(operator, *found)


def _reassembled(
    draft: Draft, operator: Operator, axis: int
) -> tuple[DraftLayer, AxisLayout] | None:
    """Pieces of one tensor, put together again, may be one layer."""
    if not all(name in draft.views for name in operator.inputs):
        return None
    pieces = [draft.pieces.get(name, draft.views[name]) for name in operator.inputs]
    if any(piece.layer is not pieces[0].layer for piece in pieces):
        return None
    by_probe = zip(*(piece.places for piece in pieces), strict=True)
    whole = View(pieces[0].layer, [np.concatenate(each, axis) for each in by_probe], operator)
    return arranging.rearranged(draft, whole)


def _wrapped_at_once(draft: Draft, layer: DraftLayer) -> DraftLayer:
    """Circular padding is exported as pieces of a tensor, joined one axis at a time."""
    steps = [layer, *layer.sources[:1]]
    if [(each.kind, each.options.get("mode")) for each in steps] != [("pad", "circular")] * 2:
        return layer
    later, earlier = (as_pairs(each.options["amount"], layer.rank) for each in steps)
    if (later.any(1) & earlier.any(1)).any():
        return layer
    options = {"amount": amounts((later + earlier).tolist()), "mode": "circular"}
    return draft.add("pad", layer.operator, steps[1].sources, layer.shapes, options=options)
