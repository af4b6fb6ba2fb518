"""Operators that only move values. They act on a view's places."""

from collections.abc import Callable
from itertools import accumulate

import numpy as np
import onnx

from convspec.importer import layouts
from convspec.importer.draft import Draft
from convspec.importer.layer import Layer, View, amounts, as_pairs
from convspec.importer.operators import cropping, reducing
from convspec.importer.source import Operator
from convspec.support.arrays import Array

#: Takes the places and the index of their probe.
Move = Callable[[Array, int], Array]


def move(draft: Draft, operator: Operator, how: Move, output: int = 0, picks: bool = False) -> None:
    """An operator that `picks` some values may need the reshape before it to become a layer."""

    def attempt(view: View) -> bool:
        places = [how(each, index) for index, each in enumerate(view.places)]
        moved = draft.views[operator.outputs[output]] = View(view.layer, places, operator)
        ways = [layouts.rearranged, cropping.cropped] if picks else [layouts.rearranged]
        # A transposed convolution takes even a centred crop into its own padding.
        ways = ways[::-1] if view.layer.kind == "conv_transpose" else ways
        found = next(filter(None, (way(draft, moved) for way in ways)), None)
        if found:
            draft.bind(operator, *found, output)
        if found and picks:
            draft.pieces[operator.outputs[output]] = moved
        return bool(found)

    if attempt(draft.view(operator)) or not picks:
        return
    pending, name = draft.views[operator.outputs[output]], operator.inputs[0]
    layer = layouts.find(draft, name, False)
    if (
        layer
        and layer is not pending.layer
        and not attempt(View(layer, draft.places(layer.shapes), operator))
    ):
        draft.views[operator.outputs[output]] = pending


def identity(draft: Draft, operator: Operator) -> None:
    if operator.type == "Dropout" and draft.constant(operator, 2):
        raise operator.refuse("it is in training mode", "export the model in evaluation mode")
    draft.views[operator.output] = draft.view(operator)


def cast(draft: Draft, operator: Operator) -> None:
    if operator.attributes["to"] != onnx.TensorProto.FLOAT:
        raise operator.refuse("a spec computes in float32, and takes integers only as tokens")
    identity(draft, operator)


def reshape(draft: Draft, operator: Operator) -> None:
    shapes = draft.shapes(operator.output)
    move(draft, operator, lambda x, probe: x.reshape(shapes[probe]))


def transpose(draft: Draft, operator: Operator) -> None:
    move(draft, operator, lambda x, _: x.transpose(operator.attributes.get("perm")))


def expand(draft: Draft, operator: Operator) -> None:
    shapes = draft.shapes(operator.output)
    draft.expanded[operator.output] = operator.inputs[0]
    move(draft, operator, lambda x, probe: np.broadcast_to(x, shapes[probe]))


def tile(draft: Draft, operator: Operator) -> None:
    repeats = draft.values(operator, 1)
    move(draft, operator, lambda x, probe: np.tile(x, repeats[probe]))


def gather(draft: Draft, operator: Operator) -> None:
    if not reducing.adaptive_pool(draft, operator):
        cells, axis = draft.values(operator, 1), operator.attributes.get("axis", 0)
        move(draft, operator, lambda x, probe: x.take(cells[probe], axis), picks=True)


def slice_(draft: Draft, operator: Operator) -> None:
    keys = ("starts", "ends", "axes", "steps")
    arguments = [draft.values(operator, index, key) for index, key in enumerate(keys, 1)]

    def how(x: Array, probe: int) -> Array:
        starts, ends, axes, steps = (each[probe] for each in arguments)
        ranges = [slice(None)] * x.ndim
        for index, axis in enumerate(range(len(starts)) if axes is None else axes):
            step = 1 if steps is None else int(steps[index])
            ranges[axis] = slice(int(starts[index]), int(ends[index]), step)
        return x[tuple(ranges)]

    move(draft, operator, how, picks=True)


def split(draft: Draft, operator: Operator) -> None:
    axis = operator.attributes.get("axis", 0)
    parts = zip(*map(draft.shapes, operator.outputs), strict=True)
    ends = [list(accumulate(shape[axis] for shape in shapes)) for shapes in parts]

    def part(index: int) -> Move:
        return lambda x, probe: np.split(x, ends[probe], axis)[index]

    for index in range(len(operator.outputs)):
        move(draft, operator, part(index), index, picks=True)


def blocks(draft: Draft, operator: Operator) -> None:
    """TensorFlow orders the channels by block and then by colour, and PyTorch the other way: the
    difference is a channel shuffle."""
    factor, source = (
        operator.attributes["blocksize"],
        layouts.settle(draft, operator.inputs[0], False),
    )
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
    views = [draft.view(operator, index) for index in range(len(operator.inputs))]
    rank = views[0].places[0].ndim
    axis = operator.attributes["axis"] % rank
    pieces = [draft.pieces.get(name, draft.views[name]) for name in operator.inputs]
    if all(piece.layer is pieces[0].layer for piece in pieces):
        by_probe = zip(*(piece.places for piece in pieces), strict=True)
        whole = View(pieces[0].layer, [np.concatenate(each, axis) for each in by_probe], operator)
        if found := layouts.rearranged(draft, whole):
            draft.bind(operator, _wrapped_at_once(draft, found[0]), found[1])
            return
    if axis == 0 or axis not in (1, rank - 1):
        raise operator.refuse(f"it joins axis {axis}, and a spec joins only channels")
    last = axis != 1
    sources = [layouts.settle(draft, name, last) for name in operator.inputs]
    shapes = draft.shapes(operator.output, last)
    joined = draft.add("concat", operator, sources, shapes) if sources[1:] else sources[0]
    draft.bind(operator, joined, last)


def _wrapped_at_once(draft: Draft, layer: Layer) -> Layer:
    """Circular padding is exported as pieces of a tensor, joined one axis at a time."""
    steps = [layer, *layer.sources[:1]]
    if [(each.kind, each.options.get("mode")) for each in steps] != [("pad", "circular")] * 2:
        return layer
    later, earlier = (as_pairs(each.options["amount"], layer.rank) for each in steps)
    if (later.any(1) & earlier.any(1)).any():
        return layer
    options = {"amount": amounts((later + earlier).tolist()), "mode": "circular"}
    return draft.add("pad", layer.operator, steps[1].sources, layer.shapes, options=options)
