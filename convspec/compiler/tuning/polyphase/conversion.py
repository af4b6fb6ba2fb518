"""Changing a tensor's layout. Splitting is one strided pass; merging leaves the blocked layout."""

from math import prod

from convspec.backends.onnx.emitter import Emitter
from convspec.compiler.tuning.polyphase.grid import Index, PhaseGrid, Sums
from convspec.compiler.tuning.polyphase.phases import Phases, Split, canonical, count_parts, whole
from convspec.compiler.tuning.polyphase.sums import Stage, lines_of, remapping, work_of_stages
from convspec.compiler.tuning.work import Work

_PASSES_TO_MERGE = 6


def convert(
    emit: Emitter, value: str | PhaseGrid, shape: tuple[int, ...], layout: Phases
) -> str | PhaseGrid:
    if isinstance(value, PhaseGrid) and not _refines(value.splits, layout):
        value = _to_plain(emit, value, shape)
    if layout is None:
        return value
    grid = value if isinstance(value, PhaseGrid) else _from_plain(emit, value, shape)
    sums = Sums(emit, shape[0], len(layout))
    return PhaseGrid.of(
        layout,
        sums.apply(enumerate(_refinement(shape, grid.splits, layout)), grid.part),
    )


def work_to_convert(shape: tuple[int, ...], source: Phases, target: Phases) -> Work:
    work, values = Work(), prod(shape)
    if source and not _refines(source, target):
        work, source = Work(values=_PASSES_TO_MERGE * values, nodes=2 * count_parts(source)), None
    if target is None:
        return work
    if source is None:
        source = whole(shape[1:])
        work = work.plus(
            Work(values=2 * values, nodes=count_parts(source)) if canonical(source) else Work()
        )
    return work.plus(
        work_of_stages(_refinement(shape, source, target), range(len(target)), shape[0])
    )


def _refines(source: tuple[Split, ...], target: Phases) -> bool:
    return target is not None and all(
        new.phases % old.phases == 0 for old, new in zip(source, target, strict=True)
    )


def _refinement(
    shape: tuple[int, ...], source: tuple[Split, ...], target: tuple[Split, ...]
) -> list[Stage]:
    return [
        Stage(old.lengths) if old == new else remapping(old, new, 1, lambda phase: [(phase, 1)])
        for old, new in zip(lines_of(shape[1:], source), lines_of(shape[1:], target), strict=True)
    ]


def _from_plain(emit: Emitter, x: str, shape: tuple[int, ...]) -> PhaseGrid:
    """The tensor as the graph has it, in its layout with the fewest parts."""
    if len(shape) == 4:
        return PhaseGrid.of(whole(shape[1:]), lambda index: emit("Gather", x, index[0], axis=2))
    return PhaseGrid.of(
        whole(shape[1:]), lambda _: x if len(shape) == 3 else emit("Unsqueeze", x, [2])
    )


def _to_plain(emit: Emitter, grid: PhaseGrid, shape: tuple[int, ...]) -> str:
    """Interleaves the parts. With the channels last, a Concat along the next axis and a Reshape
    do that for each axis."""
    channels, *sizes = shape
    lines = lines_of(shape[1:], grid.splits)
    stored = [1, *(line.lengths[0] for line in lines)][-2:]
    phases = [1, *(split.phases for split in grid.splits)][-2:]

    def part(index: Index) -> str:
        x = emit.transpose(grid.part(index), 0, 2, 3, 1)
        lengths = [1, *(line.lengths[place] for line, place in zip(lines, index, strict=True))][-2:]
        short = [most - length for most, length in zip(stored, lengths, strict=True)]
        return emit("Pad", x, [0, 0, 0, 0, 0, *short, 0]) if any(short) else x

    def joined(index: Index) -> str:
        if len(index) == len(lines):
            return part(index)
        split = grid.splits[len(index)]
        pieces = [joined((*index, place)) for place in range(split.parts)]
        pieces = [piece for piece in pieces for _ in range(split.copies)]
        return (
            emit("Concat", *pieces, axis=4 - len(lines) + len(index))
            if len(pieces) > 1
            else pieces[0]
        )

    if len(sizes) < 3 and phases == [1, 1]:
        x = grid.part((0,) * len(sizes))
        return emit.reshape(x, 0, *shape) if len(sizes) == 1 else x
    x = joined(())
    full = [length * count for length, count in zip(stored, phases, strict=True)][-len(sizes) :]
    full = sizes[:-2] + full
    x = emit.reshape(x, 0, *full, channels)
    if full != sizes:
        x = emit("Slice", x, [0] * len(sizes), sizes, [*range(1, len(sizes) + 1)])
    return emit.transpose(x, 0, len(sizes) + 1, *range(1, len(sizes) + 1))
