"""Finding the layer whose result an ONNX tensor is, with channels first or last.

Each candidate is applied to the places of a view, and taken only if every place agrees.
"""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convspec.arithmetic.window import one_or_each
from convspec.backends.numpy import shaping
from convspec.diagnostics import SpecError
from convspec.graph import ops
from convspec.importer.draft import Draft
from convspec.importer.layer import FIX_THE_SIZE, Layer, View, amounts
from convspec.importer.probing import Shape
from convspec.support.arrays import Array


class Step(NamedTuple):
    """`move` takes the places and the shape that they should end up in."""

    kind: str
    options: dict[str, Any]
    move: Callable[[Array, Shape], Array]
    like: Layer | None = None


def same(left: Sequence[Array], right: Sequence[Array]) -> bool:
    return all(
        one.__array_interface__ == other.__array_interface__ or np.array_equal(one, other)
        for one, other in zip(left, right, strict=True)
    )


def arranged(view: View, last: bool) -> list[Array]:
    """The places with channels first, if they are last."""
    return [np.moveaxis(each, -1, 1) if last and each.ndim > 1 else each for each in view.places]


def is_plain(draft: Draft, view: View, last: bool) -> bool:
    return same(arranged(view, last), draft.places(view.layer.shapes))


def find(draft: Draft, name: str, last: bool) -> Layer | None:
    view = draft.views[name]
    if is_plain(draft, view, last):
        return view.layer
    if (name, last) not in draft.found:
        routes = _reshapes(view.layer, arranged(view, last))
        draft.found[name, last] = _first_that_fits(draft, view, last, routes)
    return draft.found[name, last]


def settle(draft: Draft, name: str, last: bool) -> Layer:
    layer = find(draft, name, last)
    if layer is None:
        raise _unexplained(draft, name)
    return layer


def natural(draft: Draft, name: str) -> tuple[Layer, bool]:
    """The layer, and whether channels are last, for a reader that could take either."""
    view = draft.views[name]
    plain = draft.places(view.layer.shapes)
    choices = [False, True] if view.places[0].ndim > 2 else [False]

    def effort(last: bool) -> tuple[bool, bool, bool]:
        places = arranged(view, last)
        return (
            not same(places, plain),
            not same([each.ravel() for each in places], [each.ravel() for each in plain]),
            places[0].shape[1:2] != (view.layer.channels,),
        )

    for last in choices if is_plain(draft, view, False) else sorted(choices, key=effort):
        if layer := find(draft, name, last):
            return layer, last
    raise _unexplained(draft, name)


def rearranged(draft: Draft, view: View) -> tuple[Layer, bool] | None:
    """The one layer that a view amounts to, if it slices, shuffles, crops, pads or enlarges."""
    layer, shape = view.layer, view.places[0].shape
    if len(shape) != layer.rank + 2 or 0 in shape:
        return None
    choices = (False, True) if layer.rank else (False,)
    for last in choices:
        if is_plain(draft, view, last):
            return layer, last
    for last in choices:
        steps = _rearrangements(draft, layer, arranged(view, last))
        if found := _first_that_fits(draft, view, last, ([step] for step in steps)):
            return found, last
    return None


def sizing(draft: Draft, layer: Layer, sizes: tuple[Shape, ...]) -> Iterator[dict[str, Any]]:
    """The ways to ask for these spatial sizes, best first."""
    scales = [wanted // size for size, wanted in zip(layer.sizes[0], sizes[0], strict=True)]
    if sizes == tuple(tuple(np.multiply(each, scales)) for each in layer.sizes):
        yield {"scale": one_or_each(scales)}
    if len(set(sizes)) == 1:
        yield {"size": one_or_each(sizes[0])}
    elif like := draft.of_size(sizes):
        yield {"like": like}


def _first_that_fits(
    draft: Draft, view: View, last: bool, routes: Iterator[list[Step]]
) -> Layer | None:
    wanted = arranged(view, last)
    for route in routes:
        stages = [draft.places(view.layer.shapes)]
        try:
            for step in route:
                pairs = zip(stages[-1], wanted, strict=True)
                stages.append([step.move(places, goal.shape) for places, goal in pairs])
        except ValueError:  # The sizes do not divide as this route needs.
            continue
        if same(stages[-1], wanted):
            layer = view.layer
            for step, stage in zip(route, stages[1:], strict=True):
                shapes = [each.shape for each in stage]
                layer = draft.add(
                    step.kind, view.mover, [layer], shapes, options=step.options, like=step.like
                )
            return layer
    return None


def _reshapes(layer: Layer, wanted: list[Array]) -> Iterator[list[Step]]:
    """A reshape that moves channels to or from the end is a shuffle of the flat tensor."""
    shape = wanted[0].shape
    if not 2 <= len(shape) <= 5 or (shape[0], prod(shape)) != (
        layer.shapes[0][0],
        prod(layer.shapes[0]),
    ):
        return
    sizes = zip(*(each.shape[1:] for each in wanted), strict=True)
    written = [each[0] if len(set(each)) == 1 else -1 for each in sizes]
    flatten = [Step("flatten", {}, lambda x, _: x.reshape(len(x), -1))] * bool(layer.rank)
    reshape = [Step("reshape", {"shape": written}, lambda x, _: x.reshape(len(x), *written))]
    yield flatten if len(shape) == 2 else reshape
    for groups in (layer.channels, prod(shape[2:])):
        yield [*flatten, _shuffle(groups), *reshape * (len(shape) > 2)]


def _rearrangements(draft: Draft, layer: Layer, wanted: list[Array]) -> Iterator[Step]:
    channels, sizes = wanted[0].shape[1], tuple(each.shape[2:] for each in wanted)
    corner = wanted[0][0].reshape(channels, -1)[:, 0] // prod(layer.sizes[0])
    if sizes == layer.sizes:
        start = int(corner[0])
        if channels < layer.channels:
            options = {"channels": [start, start + channels]}
            yield Step("slice", options, lambda x, _: x[:, start : start + channels])
        elif channels > 1 and corner[1]:
            yield _shuffle(channels // int(corner[1]))
    elif channels < layer.channels:
        factor = sizes[0][0] // layer.sizes[0][0]
        if factor > 1:
            yield Step(
                "pixel_shuffle", {"factor": factor}, lambda x, _: shaping.pixel_shuffle(x, factor)
            )
    elif channels > layer.channels:
        factor = layer.sizes[0][0] // sizes[0][0]
        if factor > 1:
            yield Step(
                "pixel_unshuffle",
                {"factor": factor},
                lambda x, _: shaping.pixel_unshuffle(x, factor),
            )
    else:
        yield from _resizings(draft, layer, wanted[0], sizes)


def _resizings(
    draft: Draft, layer: Layer, first: Array, sizes: tuple[Shape, ...]
) -> Iterator[Step]:
    nearest = ops.Resize(None, None, "nearest", False)
    growths = [wanted - size for size, wanted in zip(layer.sizes[0], sizes[0], strict=True)]
    for options in sizing(draft, layer, sizes):
        like = options.pop("like", None)
        if max(growths) <= 0 and "scale" not in options:
            yield Step("crop", options, lambda x, goal: shaping.crop(x, goal[2:]), like)
        yield Step("upsample", options, lambda x, goal: shaping.resize(x, nearest, goal[2:]), like)
    if min(growths) >= 0:
        start = np.unravel_index(first.flat[0], layer.shapes[0])[2:]
        befores = [-int(cell) % size for cell, size in zip(start, layer.sizes[0], strict=True)]
        pairs = [(each, growth - each) for each, growth in zip(befores, growths, strict=True)]
        if all(0 <= pair[1] <= size for pair, size in zip(pairs, layer.sizes[0], strict=True)):
            options = {"amount": amounts(pairs), "mode": "circular"}
            yield Step("pad", options, lambda x, _: shaping.pad(x, pairs, "circular"))


def _shuffle(groups: int) -> Step:
    return Step(
        "channel_shuffle", {"groups": groups}, lambda x, _: shaping.channel_shuffle(x, groups)
    )


def _unexplained(draft: Draft, name: str) -> SpecError:
    help = f"if that depends on the size, {FIX_THE_SIZE}" if len(draft.probes) > 1 else None
    return draft.views[name].mover.refuse("no layer puts values in the order that it gives", help)
