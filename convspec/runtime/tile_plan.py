"""Whether to run a sample in tiles, and in which."""

from collections.abc import Sequence
from itertools import product
from math import lcm, prod
from typing import NamedTuple

from convspec.analysis.tiling import Overlap
from convspec.arithmetic.sizeset import SizeSet
from convspec.data.canvas import Region
from convspec.data.fitting import next_size
from convspec.data.tiles import Cut, exact_cut, smallest_tile, spread
from convspec.diagnostics import error
from convspec.diagnostics.wording import listing, shape_text
from convspec.runtime.samples import Sample
from convspec.runtime.signature import Signature
from convspec.support.capacity import fits

_TILE_BYTES = 2**29
#: Past this, exact tiles are used even where the whole would fit, if they add little work.
_LARGE_RUN_BYTES = 2**31
_LITTLE_MORE_WORK = 1.5
_ANY_SIZE = SizeSet.between(1)


class TilePlan(NamedTuple):
    """A cut for each axis. Tiles are exact from `befores` cells in, or else blended for this
    `reason`."""

    cuts: Sequence[Cut]
    befores: Sequence[int]
    reason: str | None = None

    @property
    def tiles(self) -> int:
        return prod(len(cut.starts) for cut in self.cuts)

    @property
    def places(self) -> list[tuple[int, ...]]:
        """Each tile, by its number along each axis."""
        return list(product(*(range(len(cut.starts)) for cut in self.cuts)))

    def region(self, place: Sequence[int]) -> Region:
        pairs = zip(self.cuts, place, strict=True)
        return [slice(cut.starts[at], cut.starts[at] + cut.size) for cut, at in pairs]

    @property
    def whole(self) -> tuple[int, ...]:
        return tuple(cut.starts[-1] + cut.size for cut in self.cuts)

    @property
    def note(self) -> str:
        tiles = f"run in {self.tiles:,} tiles of {shape_text(cut.size for cut in self.cuts)}"
        if self.reason is None:
            return f"{tiles}, which give exactly the whole run's result"
        return f"{tiles}, which were blended, and so are not exact: {self.reason}"


class _Axis(NamedTuple):
    """`fixed` is the one size that a tile can have, if there is such."""

    extent: int
    valid: SizeSet
    fixed: int | None

    @property
    def whole(self) -> int:
        if self.fixed:
            return max(self.fixed, self.extent)
        return int(next_size(self.extent, self.valid))


def plan_for(sample: Sample, signature: Signature, most: int | None) -> TilePlan | None:
    """None to run it whole. `most` is the longest tile that was asked for."""
    needed = signature.memory_for(sample.values)
    is_modest = needed < _LARGE_RUN_BYTES and fits(needed)
    if not sample.is_tiled and (signature.tiling.obstacle or is_modest):
        return None
    if len({canvas.extent for canvas in sample.canvases.values()} - {()}) != 1:
        if not sample.is_tiled:
            return None
        raise error("bad-data", "tiles need inputs with spatial axes, all of one size")
    canvas = sample.main_canvas
    axes = [
        _axis(extent, axis, signature, most)
        for extent, axis in zip(canvas.extent, signature.main_input.spatial, strict=True)
    ]
    if reason := _obstacle(axes, signature):
        return _blended(axes, signature, most, reason) if sample.is_tiled else None
    overlaps, per_cell = signature.tiling.axes, needed / prod(canvas.size)
    sides = [most] * len(axes) if most else _chosen_sides(axes, overlaps, per_cell)
    cuts = [_exact(*each) for each in zip(axes, overlaps, sides, strict=True)]
    plan = TilePlan(cuts, [each.before for each in overlaps])
    if sample.is_tiled or not fits(needed):
        return plan
    cells = prod(cut.size for cut in cuts)
    saves_memory = cells * per_cell <= 2 * _TILE_BYTES
    adds_little_work = cells * plan.tiles <= _LITTLE_MORE_WORK * prod(canvas.extent)
    return plan if saves_memory and adds_little_work else None


def regions_of(sample: Sample, signature: Signature) -> list[Region | None]:
    """The tiles that `run` would feed, or else None for the whole."""
    plan = plan_for(sample, signature, None)
    return [plan.region(place) for place in plan.places] if plan else [None]


def _axis(extent: int, axis: int | str, signature: Signature, most: int | None) -> _Axis:
    if isinstance(axis, int):
        if most and most < axis:
            message = f"the model takes a fixed size of {axis}, so a tile cannot be {most}"
            help = f"give `--tile {axis}` or more, or make the input's axes dynamic"
            raise error("bad-input-size", message, help)
        return _Axis(extent, _ANY_SIZE, axis)
    valid = signature.sizes.get(axis, _ANY_SIZE)
    # Where only a few sizes work, tiles have the largest.
    return _Axis(extent, valid, None if valid.cycle else _largest(valid, most or valid.start))


def _largest(valid: SizeSet, most: int) -> int:
    size = most if valid.has(most) else valid.nearest(most)[0]
    if size > most:
        help = f"give `--tile {size}` or more"
        raise error("bad-input-size", f"no tile of {most} or less works", help)
    return size


def _obstacle(axes: Sequence[_Axis], signature: Signature) -> str | None:
    if signature.tiling.obstacle:
        return signature.tiling.obstacle
    for axis, (align, before, after, remainders) in zip(axes, signature.tiling.axes, strict=True):
        if axis.fixed and axis.extent > axis.fixed and axis.fixed < before + after + align:
            return (
                f"the input is fixed at {axis.fixed}, and the receptive field needs "
                f"{before + after + align}"
            )
        if remainders and (axis.fixed or axis.whole) % align not in remainders:
            return (
                f"a resize's scale depends on the size, unless that leaves "
                f"{listing(remainders, 'or')} when divided by {align}"
            )
    return None


def _chosen_sides(axes: Sequence[_Axis], overlaps: Sequence[Overlap], per_cell: float) -> list[int]:
    """As large as a modest memory allows, and larger where little of such a tile would be kept."""
    sides, cells = [0] * len(axes), _TILE_BYTES / per_cell
    for rank, index in enumerate(sorted(range(len(axes)), key=lambda each: axes[each].whole)):
        sides[index] = min(int(cells ** (1 / (len(axes) - rank))) + 1, axes[index].whole)
        cells /= sides[index]
    smallest = [
        smallest_tile(axis.whole, each, axis.valid)
        for axis, each in zip(axes, overlaps, strict=True)
    ]
    for factor in (4, 3, 2, 1.5, 1.25):
        chosen = [
            min(max(side, int(factor * least)), axis.whole)
            for side, least, axis in zip(sides, smallest, axes, strict=True)
        ]
        if fits(2 * per_cell * prod(chosen)):
            return chosen
    return smallest


def _exact(axis: _Axis, overlap: Overlap, most: int) -> Cut:
    if axis.fixed:
        step = (axis.fixed - overlap.before - overlap.after) // overlap.align * overlap.align
        return _of_one_size(axis.extent, axis.fixed, step, overlap.align)
    if most < (least := smallest_tile(axis.whole, overlap, axis.valid)):
        message = (
            f"a tile of {most} is too small: the receptive field takes "
            f"{overlap.before + overlap.after} cells of it"
        )
        help = f"give `--tile {least}` or more; from about {4 * least} on, little work is wasted"
        raise error("bad-input-size", message, help)
    return exact_cut(axis.whole, most, overlap, axis.valid)


def _blended(
    axes: Sequence[_Axis], signature: Signature, most: int | None, reason: str
) -> TilePlan:
    """Neighbours share a quarter of what each gives."""
    cuts, befores = [], []
    spacings = [task.output.spacing for task in signature.outputs.values() if task.output.spacing]
    for index, (axis, name) in enumerate(zip(axes, signature.main_input.spatial, strict=True)):
        longest = axis.fixed or most or signature.declared.get(str(name))
        if not longest:
            raise error("bad-input-size", "the model has no size for a tile", "give `--tile N`")
        size = axis.fixed or min(_largest(axis.valid, longest), axis.whole)
        align = lcm(*(each[index].stride.numerator for each in spacings))
        given = size - 2 * max((max(each[index].margin, 0) for each in spacings), default=0)
        step = max(given * 3 // 4 // align, 1) * align
        cuts.append(_of_one_size(axis.extent, size, step, align))
        befores.append((given - step) // 2)
    return TilePlan(cuts, befores, reason)


def _of_one_size(extent: int, size: int, step: int, align: int) -> Cut:
    """The whole is padded until the last tile starts at a multiple of `align`."""
    if extent <= size:
        return Cut(size)
    return spread(extent + (size - extent) % align, size, step)
