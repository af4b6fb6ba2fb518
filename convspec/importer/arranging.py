"""Finding the layers that put a view's values in a given layout.

Each candidate is applied to the places of the view, and taken only if every place agrees.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import permutations
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convspec.arithmetic.window import one_or_each
from convspec.backends.numpy import shaping
from convspec.graph import ops
from convspec.importer.axis_layout import MOST_AXES, ArrayShape, AxisLayout
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import FIX_THE_SIZE, DraftLayer, View, amounts
from convspec.support.arrays import Array

_MOST_COPIES = 16


class Move(NamedTuple):
    """A layer that only moves values. `apply` takes the places, and the shape that the last move
    should leave them in. The layer reads its source `operands` times."""

    kind: str
    options: dict[str, Any]
    apply: Callable[[Array, ArrayShape], Array]
    like: DraftLayer | None = None
    operands: int = 1


def same(left: Sequence[Array], right: Sequence[Array]) -> bool:
    return all(
        one.__array_interface__ == other.__array_interface__ or np.array_equal(one, other)
        for one, other in zip(left, right, strict=True)
    )


def is_plain(draft: Draft, view: View, layout: AxisLayout) -> bool:
    """Whether the view, in this layout, is its layer as it stands."""
    fits = [layout.shape(shape) for shape in view.shapes] == view.layer.shapes
    return fits and same([*map(layout.arrange, view.places)], draft.places(view.layer.shapes))


def find(draft: Draft, view: View, layout: AxisLayout) -> DraftLayer | None:
    """The layer that holds the view in this layout, after any that are needed to reorder it."""
    if layout not in view.arranged:
        if is_plain(draft, view, layout):
            view.arranged[layout] = view.layer
        else:
            wanted = [*map(layout.arrange, view.places)]
            routes = _reorderings(draft, view.layer, wanted)
            view.arranged[layout] = _first_that_fits(draft, view, wanted, routes)
    return view.arranged[layout]


def need(draft: Draft, view: View, layout: AxisLayout) -> DraftLayer:
    layer = find(draft, view, layout)
    if layer is None and view.operator in draft.unresolved:
        raise draft.unresolved[view.operator]
    if layer is None:
        help = f"if that depends on the size, {FIX_THE_SIZE}" if len(draft.probes) > 1 else None
        raise view.operator.refuse("no layer puts values in the order that it gives", help)
    return layer


def channels_first(draft: Draft, view: View) -> DraftLayer:
    return need(draft, view, AxisLayout.first(view.ndim))


def channels_last(draft: Draft, view: View) -> DraftLayer:
    return need(draft, view, AxisLayout.last(view.ndim))


def rearranged(draft: Draft, view: View) -> tuple[DraftLayer, AxisLayout] | None:
    """The one layer that a view amounts to, if it slices, shuffles, crops, pads or enlarges."""
    layer = view.layer
    if view.ndim != layer.rank + 2 or not all(each.size for each in view.places):
        return None
    layouts = dict.fromkeys([AxisLayout.first(view.ndim), AxisLayout.last(view.ndim)])
    for layout in layouts:
        if is_plain(draft, view, layout):
            return layer, layout
    for layout in layouts:
        wanted = [*map(layout.arrange, view.places)]
        routes = ([move] for move in _rearrangements(draft, layer, wanted))
        if found := _first_that_fits(draft, view, wanted, routes):
            return found, layout
    return None


def sizing(
    draft: Draft, layer: DraftLayer, sizes: tuple[ArrayShape, ...]
) -> Iterator[dict[str, Any]]:
    """The ways to ask for these spatial sizes, best first."""
    scales = [wanted // size for size, wanted in zip(layer.sizes[0], sizes[0], strict=True)]
    if sizes == tuple(tuple(np.multiply(each, scales)) for each in layer.sizes):
        yield {"scale": one_or_each(scales)}
    if len(set(sizes)) == 1:
        yield {"size": one_or_each(sizes[0])}
    elif like := draft.of_size(sizes):
        yield {"like": like}


def _first_that_fits(
    draft: Draft, view: View, wanted: list[Array], routes: Iterable[list[Move]]
) -> DraftLayer | None:
    for route in routes:
        stages = [draft.places(view.layer.shapes)]
        try:
            for move in route:
                pairs = zip(stages[-1], wanted, strict=True)
                stages.append([move.apply(places, goal.shape) for places, goal in pairs])
        except ValueError:  # The sizes do not divide as this route needs, or too many vary.
            continue
        if same(stages[-1], wanted):
            # After other layers have come between, these belong to their reader's module.
            layer, is_next = view.layer, draft.layers[-1] is view.layer
            operator = view.operator if is_next else draft.operator or view.operator
            for move, stage in zip(route, stages[1:], strict=True):
                sources, shapes = [layer] * move.operands, [each.shape for each in stage]
                layer = draft.add(
                    move.kind, operator, sources, shapes, options=move.options, like=move.like
                )
            return layer
    return None


def _reorderings(draft: Draft, layer: DraftLayer, wanted: list[Array]) -> Iterator[list[Move]]:
    """Routes of reshapes and permutations, the shortest first."""
    goals = [each.shape for each in wanted]
    if not 2 <= len(goals[0]) <= MOST_AXES + 1 or any(
        (goal[0], prod(goal)) != (shape[0], prod(shape))
        for goal, shape in zip(goals, layer.shapes, strict=True)
    ):
        return
    yield _reshape(draft, layer.shapes, goals)
    # A few places rule out most permutations at no cost.
    plain, sample = draft.places(layer.shapes)[0], np.linspace(0, wanted[0].size - 1, 61, dtype=int)
    before = [
        order
        for order in _orders(plain.ndim)
        if np.array_equal(plain.transpose(order).flat[sample], wanted[0].flat[sample])
    ]
    for order in sorted(before, key=lambda order: _permuted(layer.shapes, order) != goals):
        yield [_permute(order), *_reshape(draft, _permuted(layer.shapes, order), goals)]
    for order in _orders(len(goals[0])):
        undone = np.argsort(order).tolist()
        if np.array_equal(wanted[0].transpose(undone).flat[sample], sample):
            yield [*_reshape(draft, layer.shapes, _permuted(goals, undone)), _permute(order)]
    yield _by_factors(draft, layer, wanted)


def _by_factors(draft: Draft, layer: DraftLayer, wanted: list[Array]) -> list[Move]:
    """Splits the layer's values into as many axes as the new order needs, as cutting an image into
    windows does. Too many for one permutation are brought to the front one at a time."""
    factored = [_factors(each[0].ravel()) for each in wanted]
    order = factored[0][1]
    if not order or any(other != order for _, other in factored):
        return []
    route, shapes, current = [], layer.shapes, sorted(order)

    def permute(parts: list[list[int]], new_order: list[int]) -> None:
        nonlocal shapes
        split = [
            (shape[0], *(prod(sizes[factor] for factor in part) for part in parts))
            for shape, (sizes, _) in zip(layer.shapes, factored, strict=True)
        ]
        whole_order = [0, *(axis + 1 for axis in new_order)]
        route.extend([*_reshape(draft, shapes, split), _permute(whole_order)])
        shapes = _permuted(split, whole_order)
        current[:] = [factor for index in new_order for factor in parts[index]]

    if len(order) <= MOST_AXES:
        permute([[factor] for factor in current], order)
    for index, factor in enumerate(order):
        if (at := current.index(factor)) != index:
            permute([current[:index], current[index:at], [factor], current[at + 1 :]], [0, 2, 1, 3])
    return [*route, *_reshape(draft, shapes, [each.shape for each in wanted])]


def _factors(places: Array) -> tuple[list[int], list[int]]:
    """The shape and the permutation that put 0, 1, 2… in this order, if any do."""
    runs = []
    while len(places) > 1:
        stride = int(places[1])
        breaks = np.flatnonzero(places != np.arange(len(places)) * stride)
        length = int(breaks[0]) if len(breaks) else len(places)
        if length < 2:
            return [], []
        runs.append((stride, length))
        places = places[::length]
    outermost_first = sorted(runs, reverse=True)
    return [size for _, size in outermost_first], [*map(outermost_first.index, runs[::-1])]


def _orders(ndim: int) -> list[list[int]]:
    """The permutations that move something, and leave the batch first."""
    return [[0, *order] for order in permutations(range(1, ndim))][1:]


def _permuted(shapes: Sequence[ArrayShape], order: Sequence[int]) -> list[ArrayShape]:
    return [tuple(shape[axis] for axis in order) for shape in shapes]


def _permute(order: Sequence[int]) -> Move:
    options = {"order": [axis - 1 for axis in order[1:]]}
    return Move("permute", options, lambda x, _: x.transpose(order))


def _reshape(draft: Draft, shapes: Sequence[ArrayShape], goals: Sequence[ArrayShape]) -> list[Move]:
    """No move, or one."""
    if [*shapes] == [*goals]:
        return []
    if len(goals[0]) == 2:
        return [Move("flatten", {}, lambda x, _: x.reshape(len(x), -1))]
    sizes = zip(*(goal[1:] for goal in goals), strict=True)
    written = [each[0] if len(set(each)) == 1 else -1 for each in sizes]
    if written.count(-1) > 1 and (like := draft.of_size(tuple(goal[2:] for goal in goals))):
        by_shape = dict(zip(shapes, goals, strict=True))
        return [Move("reshape", {}, lambda x, _: x.reshape(by_shape[x.shape]), like)]
    return [Move("reshape", {"shape": written}, lambda x, _: x.reshape(len(x), *written))]


def _rearrangements(draft: Draft, layer: DraftLayer, wanted: list[Array]) -> Iterator[Move]:
    channels, sizes = wanted[0].shape[1], tuple(each.shape[2:] for each in wanted)
    # The layer's channel that each wanted channel starts in.
    origins = wanted[0][0].reshape(channels, -1)[:, 0] // prod(layer.sizes[0])
    if sizes == layer.sizes:
        start, copies = int(origins[0]), channels // layer.channels
        if channels < layer.channels:
            options = {"channels": [start, start + channels]}
            yield Move("slice", options, lambda x, _: x[:, start : start + channels])
        elif 1 < copies <= _MOST_COPIES:
            yield Move("concat", {}, lambda x, _: np.concatenate([x] * copies, 1), None, copies)
        elif channels > 1 and origins[1]:
            groups = channels // int(origins[1])
            shuffle = partial(shaping.channel_shuffle, groups=groups)
            yield Move("channel_shuffle", {"groups": groups}, lambda x, _: shuffle(x))
    elif channels != layer.channels:
        size, goal = layer.sizes[0][0], sizes[0][0]
        if channels < layer.channels:
            kind, move, factor = "pixel_shuffle", shaping.pixel_shuffle, goal // size
        else:
            kind, move, factor = "pixel_unshuffle", shaping.pixel_unshuffle, size // goal
        if factor > 1:
            yield Move(kind, {"factor": factor}, lambda x, _: move(x, factor))
    else:
        yield from _resizings(draft, layer, wanted[0], sizes)


def _resizings(
    draft: Draft, layer: DraftLayer, first: Array, sizes: tuple[ArrayShape, ...]
) -> Iterator[Move]:
    nearest = ops.Resize(None, None, "nearest", False)
    growths = [wanted - size for size, wanted in zip(layer.sizes[0], sizes[0], strict=True)]
    for options in sizing(draft, layer, sizes):
        like = options.pop("like", None)
        if max(growths) <= 0 and "scale" not in options:
            yield Move("crop", options, lambda x, goal: shaping.crop(x, goal[2:]), like)
        yield Move("upsample", options, lambda x, goal: shaping.resize(x, nearest, goal[2:]), like)
    if min(growths) >= 0:
        start = np.unravel_index(first.flat[0], layer.shapes[0])[2:]
        befores = [-int(cell) % size for cell, size in zip(start, layer.sizes[0], strict=True)]
        pairs = [(each, growth - each) for each, growth in zip(befores, growths, strict=True)]
        if all(0 <= pair[1] <= size for pair, size in zip(pairs, layer.sizes[0], strict=True)):
            options = {"amount": amounts(pairs), "mode": "circular"}
            yield Move("pad", options, lambda x, _: shaping.pad(x, pairs, "circular"))
