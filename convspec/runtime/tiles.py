"""Running a sample tile by tile, and putting each output together again."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any, Protocol

import numpy as np

from convspec.data.canvas import Region
from convspec.diagnostics import error
from convspec.diagnostics.wording import quoted
from convspec.runtime.tile_plan import TilePlan
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory
from convspec.support.progress import progress_bar
from convspec.tasks.base import Task
from convspec.tasks.boxes import BoxesTask

#: Each axis's tile, by its number there.
Place = Sequence[int]
_FAR = 2**40


class _Joiner(Protocol):
    """Puts one output together."""

    def add(self, place: Place, output: Array) -> None: ...
    @property
    def whole(self) -> Array: ...


def run_tiles(
    compute: Callable[[Region], dict[str, Array]],
    tasks: Mapping[str, Task[Any]],
    plan: TilePlan,
    condense: bool,
    progress: bool,
) -> dict[str, Array]:
    """`compute` gives a region's outputs, channels first. With `condense`, only as much of an
    output is kept as its answer needs."""
    joiners: dict[str, _Joiner] = {}
    for place in progress_bar(plan.places, "running", "tile", progress and plan.tiles > 1):
        for name, output in compute(plan.region(place)).items():
            task = tasks[name]
            if condense and not plan.reason:
                output = task.condensed(output)
            if name not in joiners:
                joiners[name] = _joiner(name, task, output, plan)
            joiners[name].add(place, output)
    return {name: joiner.whole for name, joiner in joiners.items()}


def without_padding(
    task: Task[Any], output: Array, size: Sequence[int], extent: Sequence[int]
) -> Array:
    """For an input that was padded from `extent` to `size`: a map less what came of the padding."""
    has_one_size = output.shape == task.output.shape and not (task.is_map or task.output.spacing)
    strides = None if tuple(size) == tuple(extent) else _strides(task, output, size)
    if has_one_size or not strides:
        return output
    kept = [slice(None)]
    for cells, padded, own, stride in zip(output.shape[1:], size, extent, strides, strict=True):
        kept.append(slice(max(cells - (padded - own) // stride, 1)))
    return output[tuple(kept)]


def _strides(task: Task[Any], output: Array, size: Sequence[int]) -> list[Fraction] | None:
    """The input cells for each of the output's, at this size of input. None if it is no map."""
    if task.output.spacing:
        return [each.stride for each in task.output.spacing]
    cells = output.shape[1:]
    if task.kind == "boxes" or len(cells) != len(size) or min(cells, default=1) == 1:
        return None
    # Beside an input on one axis, an output on two may just as well be a table.
    is_table = len(size) == 1 and cells != tuple(size) and None not in task.output.shape[1:]
    if is_table and not task.is_map:
        return None
    return [Fraction(length, own) for length, own in zip(size, cells, strict=True)]


def _joiner(name: str, task: Task[Any], output: Array, plan: TilePlan) -> _Joiner:
    if isinstance(task, BoxesTask) and len(plan.cuts) == 2:
        return _Gathered(task, plan)
    is_float = output.dtype.kind == "f"
    if strides := _strides(task, output, [cut.size for cut in plan.cuts]):
        can_blend = is_float and task.output.activation != "argmax"
        joiner = _Blended if plan.reason and can_blend else _Pasted
        return joiner(output, plan, strides)
    is_list = output.size == max(output.shape, default=1) and None not in task.output.shape
    if plan.tiles > 1 and not (is_list and is_float):
        message = (
            f"tiles of {quoted(name)} cannot be joined: it is neither a map nor a list of scores"
        )
        raise error("bad-task", message, "run it whole; or if it holds boxes, give `--task boxes`")
    return _Averaged(plan)


class _Map:
    def __init__(self, first: Array, plan: TilePlan, strides: Sequence[Fraction]) -> None:
        #: For each axis, where each tile's output starts in the whole.
        self._starts = [
            [round(start / stride) for start in cut.starts]
            for cut, stride in zip(plan.cuts, strides, strict=True)
        ]
        lengths = zip(self._starts, first.shape[1:], strict=True)
        shape = (len(first), *(starts[-1] + length for starts, length in lengths))
        need_memory(first.itemsize * np.prod(shape, dtype=float), "the whole output")
        self.whole = np.zeros(shape, first.dtype)


class _Pasted(_Map):
    """Each tile gives the cells from its own first right one to its neighbour's."""

    def __init__(self, first: Array, plan: TilePlan, strides: Sequence[Fraction]) -> None:
        super().__init__(first, plan, strides)
        #: For each axis, where each tile's share of the whole starts, and then the end.
        self._edges = []
        for axis, starts in enumerate(self._starts):
            spoilt = int(plan.befores[axis] / strides[axis])
            inner = [start + spoilt for start in starts[1:]]
            self._edges.append([0, *inner, self.whole.shape[axis + 1]])

    def add(self, place: Place, output: Array) -> None:
        there, here = [slice(None)], [slice(None)]
        for at, edges, starts in zip(place, self._edges, self._starts, strict=True):
            there.append(slice(edges[at], edges[at + 1]))
            here.append(slice(edges[at] - starts[at], edges[at + 1] - starts[at]))
        self.whole[tuple(there)] = output[tuple(here)]


class _Blended(_Map):
    """A tile counts for less towards its edges, where it has seen less."""

    def __init__(self, first: Array, plan: TilePlan, strides: Sequence[Fraction]) -> None:
        super().__init__(first, plan, strides)
        self._weights = []
        for starts, length in zip(self._starts, first.shape[1:], strict=True):
            ramp = np.minimum(np.arange(1.0, length + 1), np.arange(length, 0, -1)) ** 2
            total = np.zeros(starts[-1] + length)
            for start in starts:
                total[start : start + length] += ramp
            self._weights.append([ramp / total[start : start + length] for start in starts])

    def add(self, place: Place, output: Array) -> None:
        there = [slice(None)]
        for axis, at in enumerate(place):
            weights, start = self._weights[axis][at], self._starts[axis][at]
            later_axes = tuple(range(1, len(place) - axis))
            output = output * np.expand_dims(weights.astype(output.dtype), later_axes)
            there.append(slice(start, start + len(weights)))
        self.whole[tuple(there)] += output


class _Averaged:
    """For an output of the input as a whole, such as its class."""

    def __init__(self, plan: TilePlan) -> None:
        self._count = plan.tiles
        self.whole: Any = 0

    def add(self, place: Place, output: Array) -> None:
        self.whole = output if self._count == 1 else self.whole + output / self._count


class _Gathered:
    """Each tile gives the boxes whose centres are nearer to it than to its neighbours."""

    def __init__(self, task: BoxesTask, plan: TilePlan) -> None:
        self._task, self._cuts = task, plan.cuts
        self._found: list[Array] = []

    def add(self, place: Place, output: Array) -> None:
        origin, part = [], []
        for at, (size, starts) in zip(place, self._cuts, strict=True):
            origin.append(starts[at])
            low = (starts[at - 1] + size + starts[at]) // 2 if at else -_FAR
            high = (starts[at] + size + starts[at + 1]) // 2 if at + 1 < len(starts) else _FAR
            part.append(range(low, high))
        self._found.append(self._task.within(output, origin, part))

    @property
    def whole(self) -> Array:
        return self._task.as_output(np.concatenate(self._found))
