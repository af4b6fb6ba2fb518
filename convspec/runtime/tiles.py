"""Running a sample tile by tile, and putting each output together again."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from convspec.data.canvas import Canvas
from convspec.runtime.tile_plan import Plan
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory
from convspec.support.progress import progress_bar
from convspec.tasks.base import Task
from convspec.tasks.boxes import BoxesTask

#: Each axis's tile, by its number there.
Place = Sequence[int]
_FAR = 2**40


def run_tiles(
    compute: Callable[[dict[str, Array]], dict[str, Array]],
    canvases: Mapping[str, Canvas],
    tasks: Mapping[str, Task[Any]],
    plan: Plan,
    condense: bool,
    progress: bool,
) -> dict[str, Array]:
    """`compute` takes and gives one sample, channels first. With `condense`, only as much of an
    output is kept as its answer needs."""
    joiners: dict[str, _Pasted | _Blended | _Averaged | _Gathered] = {}
    for place in progress_bar(plan.places, "running", "tile", progress and plan.tiles > 1):
        region = plan.region(place)
        outputs = compute({name: canvas.read(region) for name, canvas in canvases.items()})
        for name, output in outputs.items():
            task = tasks[name]
            if condense and not plan.reason:
                output = task.condensed(output)
            if name not in joiners:
                joiners[name] = _joiner(task, output, plan)
            joiners[name].add(place, output)
    return {name: joiner.whole for name, joiner in joiners.items()}


def strides_of(task: Task[Any], output: Array, size: Sequence[int]) -> list[Fraction] | None:
    """The input cells for each of the output's, at this size of input. None if it is no map."""
    if task.output.spacing:
        return [each.stride for each in task.output.spacing]
    is_spatial = output.ndim == len(size) + 1 and min(output.shape[1:], default=1) > 1
    if is_spatial and (task.is_map or None in task.output.shape[1:]) and task.kind != "boxes":
        return [Fraction(*each) for each in zip(size, output.shape[1:], strict=True)]
    return None


def _joiner(
    task: Task[Any], output: Array, plan: Plan
) -> "_Pasted | _Blended | _Averaged | _Gathered":
    if isinstance(task, BoxesTask) and len(plan.cuts) == 2:
        return _Gathered(task, plan)
    strides = strides_of(task, output, [cut.size for cut in plan.cuts])
    if not strides:
        return _Averaged(plan)
    return (_Blended if plan.reason and output.dtype.kind == "f" else _Pasted)(
        output, plan, strides
    )


class _Map:
    def __init__(self, first: Array, plan: Plan, strides: Sequence[Fraction]) -> None:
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

    def __init__(self, first: Array, plan: Plan, strides: Sequence[Fraction]) -> None:
        super().__init__(first, plan, strides)
        self._edges = [
            [0, *(start + int(before / stride) for start in starts[1:]), length]
            for starts, before, stride, length in zip(
                self._starts, plan.befores, strides, self.whole.shape[1:], strict=True
            )
        ]

    def add(self, place: Place, output: Array) -> None:
        there, here = [slice(None)], [slice(None)]
        for at, edges, starts in zip(place, self._edges, self._starts, strict=True):
            there.append(slice(edges[at], edges[at + 1]))
            here.append(slice(edges[at] - starts[at], edges[at + 1] - starts[at]))
        self.whole[tuple(there)] = output[tuple(here)]


class _Blended(_Map):
    """A tile counts for less towards its edges, where it has seen less."""

    def __init__(self, first: Array, plan: Plan, strides: Sequence[Fraction]) -> None:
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
            output = output * weights.astype(output.dtype).reshape(
                -1, *[1] * (len(place) - 1 - axis)
            )
            there.append(slice(start, start + len(weights)))
        self.whole[tuple(there)] += output


class _Averaged:
    """For an output of the input as a whole, such as its class."""

    def __init__(self, plan: Plan) -> None:
        self._count = plan.tiles
        self.whole: Any = 0

    def add(self, place: Place, output: Array) -> None:
        self.whole = self.whole + output / self._count


class _Gathered:
    """Each tile gives the boxes whose centres are nearer to it than to its neighbours."""

    def __init__(self, task: BoxesTask, plan: Plan) -> None:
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
