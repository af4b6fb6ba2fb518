"""Taking a map from a network's output back to its source image, in NumPy and in ONNX."""

from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from convspec.analysis.tiling import Spacing
from convspec.data.fitting import Placement, SymInt, greatest
from convspec.support.arrays import Array
from convspec.tasks.base import Fitting

if TYPE_CHECKING:
    from convspec.backends.onnx.emitter import Emitter


class WayBack(NamedTuple):
    """Along one axis: resize the map's `cells` to `enlarged`, take `count` cells from `first`, and
    resize those to `final`. They stand for the source from `covered_from` on. Where an unpadded
    network gives no cell, the nearest is taken."""

    cells: SymInt
    enlarged: SymInt
    first: SymInt
    count: SymInt
    final: SymInt
    covered_from: SymInt
    #: Whether the middle step takes every cell of any image, so that one resize will do.
    takes_all: bool


def ways_back(
    fitting: Fitting,
    cells: Sequence[SymInt],
    spacing: Sequence[Spacing] | None,
    keep_scale: bool,
) -> list[WayBack]:
    """To the source's own size, or with `keep_scale` to that times the network's scale. With no
    `spacing`, the map spans the input."""
    ways = []
    for axis, (where, length) in enumerate(zip(fitting.placements, cells, strict=True)):
        way = _way_back(where, length, spacing[axis] if spacing else None, keep_scale)
        # A letterbox has no bars for this image, but would for another.
        ways.append(way._replace(takes_all=False) if fitting.fit == "letterbox" else way)
    return ways


def _way_back(
    where: Placement, cells: SymInt, spacing: Spacing | None, keep_scale: bool
) -> WayBack:
    # The enlarged map has `up` cells for every `down` of the input.
    up, down, enlarged = 1, 1, where.size
    if keep_scale and spacing:
        up, down, enlarged = spacing.stride.denominator, spacing.stride.numerator, cells
    elif keep_scale:
        up, down, enlarged = cells, where.size, cells
    elif spacing:
        enlarged = _scaled(cells, spacing.stride.numerator, spacing.stride.denominator)
    first = _scaled(where.start, up, down)
    if spacing and spacing.margin:
        first -= int(spacing.margin * Fraction(up, down))
    count = greatest(_scaled(where.stop - where.start, up, down), 1)
    # The part of the source that lies within the input.
    low = _scaled((where.start - where.offset) * where.source, 1, where.scaled)
    high = _scaled((where.stop - where.offset) * where.source, 1, where.scaled)
    final = greatest(_scaled(high - low, up, down), 1)
    is_known = all(isinstance(each, int) for each in (first, count, enlarged))
    takes_all = is_known and (first, count) == (0, enlarged)
    return WayBack(cells, enlarged, first, count, final, low, takes_all)


def _scaled(length: SymInt, up: SymInt, down: SymInt) -> SymInt:
    """Rounded up, as a strided layer's output is."""
    return (length * up + (down - 1)) // down


def resamples(ways: Sequence[WayBack]) -> bool:
    return any(way.cells != way.enlarged or way.count != way.final for way in ways)


def plane_back(plane: Array, ways: Sequence[WayBack], smooth: bool = True) -> Array:
    """One channel, of float32, uint8 or, if it is not `smooth`, int32."""
    from PIL import Image

    method = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST

    def resized(array: Array, shape: tuple[int, ...]) -> Array:
        if array.shape == shape:
            return array
        return np.asarray(Image.fromarray(array).resize((shape[1], shape[0]), method))

    if not all(way.takes_all for way in ways):
        plane = resized(plane, tuple(way.enlarged for way in ways))
        for axis, way in enumerate(ways):
            plane = plane.take(np.arange(way.first, way.first + way.count), axis, mode="clip")
    return resized(plane, tuple(way.final for way in ways))


def tensor_back(emit: "Emitter", x: str, ways: Sequence[WayBack]) -> str:
    """The same, for all of [1, channels, height, width]."""
    from convspec.backends.onnx.terms import term, vector
    from convspec.data.image_nodes import RESIZE

    def resized(x: str, sizes: list[SymInt]) -> str:
        return emit("Resize", x, None, None, vector(emit, sizes), axes=(2, 3), **RESIZE["bilinear"])

    if not all(way.takes_all for way in ways):
        x = resized(x, [way.enlarged for way in ways])
        for axis, way in enumerate(ways, 2):
            cells = (term(emit, way.count).positions() + way.first).at_least(0)
            x = emit("Gather", x, cells.at_most(way.enlarged - 1).name, axis=axis)
    return resized(x, [way.final for way in ways])


def coverage_note(ways: Sequence[WayBack], placements: Sequence[Placement]) -> str | None:
    if any(each.offset < 0 or each.scaled > each.size for each in placements):
        return "`fit: crop` leaves an image's edges out of the answer; `--fit stretch` has them all"
    if (border := max(-way.first for way in ways)) > 0:
        return f"the network gives nothing for a border of {border}, so the nearest values fill it"
    return None
