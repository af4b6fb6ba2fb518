"""Constants that a model builds for the input's size, such as a detector's anchors and strides.

Such a constant is one or more maps, end to end, in which each channel is a multiple of one
coordinate plus a number. It becomes `coordinates` and `affine` for each map.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from convspec.importer.axis_layout import ArrayShape
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer, View, short
from convspec.importer.model import Operator
from convspec.support.arrays import Array

_MOST_MAPS = 8
_MOST_CHANNELS = 4


class _Map(NamedTuple):
    """`like` has its size. Each channel has the index of a coordinate, a scale and a shift."""

    like: DraftLayer
    channels: list[tuple[int, float, float]]


def grid(draft: Draft, operator: Operator, values: Sequence[Array]) -> View | None:
    """`values` has the constant at each probe, with a batch axis along which it does not change."""
    samples = [each[0] for each in values]
    axes = range(samples[0].ndim)
    dynamic = [axis for axis in axes if len({each.shape[axis] for each in samples}) > 1]
    order = [*(axis for axis in axes if axis not in dynamic), *dynamic]
    samples = [each.transpose(order) for each in samples]
    rows = [each.reshape(prod(each.shape[: -len(dynamic)]), -1) for each in samples]
    maps = _maps(draft, rows, _MOST_MAPS) if dynamic and len(rows[0]) <= _MOST_CHANNELS else None
    if not maps or any((each != each[:1]).any() for each in values):
        return None
    layers = [_layer(draft, operator, each) for each in maps]
    layer = layers[0]
    if layers[1:]:
        options = {"shape": [layer.channels, -1]}
        flat = [
            draft.add("reshape", operator, [each], _flat(each.shapes), options=options.copy())
            for each in layers
        ]
        shapes = [(batch, *each.shape) for batch, each in zip(draft.batches, rows, strict=True)]
        layer = draft.add("concat", operator, flat, shapes, options={"axis": 1})
    places = [
        each.reshape(-1, *sample.shape).transpose(0, *np.argsort(order) + 1)
        for each, sample in zip(draft.places(layer.shapes), samples, strict=True)
    ]
    return View(layer, places, operator)


def _maps(draft: Draft, rows: Sequence[Array], most: int) -> list[_Map] | None:
    """The maps that make up these rows of channels, the largest tried first."""
    if not any(each.size for each in rows):
        return []
    candidates = sorted(draft.dynamic_layers(), key=lambda x: (-prod(x.sizes[0]), -x.rank))
    for like in candidates if most else ():
        parts = [np.split(x, [prod(sizes)], 1) for x, sizes in zip(rows, like.sizes, strict=True)]
        if channels := _fitted(like, [head for head, _ in parts]):
            rest = _maps(draft, [tail for _, tail in parts], most - 1)
            if rest is not None:
                return [_Map(like, channels), *rest]
    return None


def _fitted(like: DraftLayer, rows: Sequence[Array]) -> list[tuple[int, float, float]] | None:
    if [each.shape[1] for each in rows] != [*map(prod, like.sizes)]:
        return None
    cells = [np.indices(sizes)[::-1].reshape(like.rank, -1) + 0.5 for sizes in like.sizes]
    coordinates, channels = np.concatenate(cells, 1), []
    for channel, row in enumerate(np.concatenate(rows, 1)):
        # A channel that is one number fits any coordinate. Its own needs no slice.
        for index in sorted(range(like.rank), key=lambda index: index != channel):
            terms = np.stack([coordinates[index], np.ones(len(row))], 1)
            scale, shift = (
                short(round(x, 7)) for x in np.linalg.lstsq(terms, row.astype(float))[0]
            )
            if np.allclose(coordinates[index] * scale + shift, row, 1e-6, 1e-6):
                channels.append((index, scale, shift))
                break
        else:
            return None
    return channels


def _layer(draft: Draft, operator: Operator, found: _Map) -> DraftLayer:
    def add(kind: str, sources: list[DraftLayer], channels: int) -> DraftLayer:
        shapes = [(shape[0], channels, *shape[2:]) for shape in found.like.shapes]
        return draft.add(kind, operator, sources, shapes)

    indices, scales, shifts = zip(*found.channels, strict=True)
    layer = add("coordinates", [], found.like.rank)
    layer.like = found.like
    if indices != tuple(range(layer.channels)):
        slices = {index: add("slice", [layer], 1) for index in indices}
        for index, each in slices.items():
            each.options["channels"] = [index, index + 1]
        parts = [slices[index] for index in indices]
        layer = add("concat", parts, len(parts)) if parts[1:] else parts[0]
    if {*scales} == {1} and not any(shifts):
        return layer
    layer = add("affine", [layer], len(indices))
    layer.weights = {"scale": np.array(scales, float), "shift": np.array(shifts, float)}
    return layer


def _flat(shapes: list[ArrayShape]) -> list[ArrayShape]:
    return [(*shape[:2], prod(shape[2:])) for shape in shapes]
