"""From any layout to any other, and the work that it takes."""

from math import prod
from typing import Any

from convspec.backends.onnx.emitter import Emitter
from convspec.compiler.tuning.channels_last import conversion as rows
from convspec.compiler.tuning.channels_last.rows import Rows, in_order
from convspec.compiler.tuning.form import Layout
from convspec.compiler.tuning.polyphase import conversion as phases
from convspec.compiler.tuning.polyphase.grid import Index, PhaseGrid
from convspec.compiler.tuning.polyphase.phases import count_parts
from convspec.compiler.tuning.work import Work

_PASSES_TO_CHANGE_FAMILY = 4


def convert(
    emit: Emitter, value: Any, shape: tuple[int, ...], source: Layout, target: Layout
) -> Any:
    if source == target:
        return value
    if isinstance(source, Rows):
        return _from_rows(emit, value, shape, source, target)
    if not isinstance(target, Rows):
        return phases.convert(emit, value, shape, target)
    x = rows.to_rows(emit, str(phases.convert(emit, value, shape, None)), shape)
    return convert(emit, x, shape, in_order(shape[1:]), target)


def _from_rows(emit: Emitter, x: str, shape: tuple[int, ...], source: Rows, target: Layout) -> Any:
    sizes = shape[1:]
    if isinstance(target, Rows):
        return rows.reordered(emit, x, shape, source, target)
    if target is None:
        return rows.from_rows(emit, x, shape, source, [*map(range, sizes)], len(sizes))

    def part(index: Index) -> str:
        axes = zip(index, sizes, target, strict=True)
        positions = [range(place * split.copies, size, split.phases) for place, size, split in axes]
        return rows.from_rows(emit, x, shape, source, positions, 2)

    return PhaseGrid.of(target, part)


def work_to_convert(shape: tuple[int, ...], source: Layout, target: Layout) -> Work:
    if source == target:
        return Work()
    values = prod(shape)
    if isinstance(source, Rows):
        if isinstance(target, Rows):
            return Work(values=values, nodes=1)
        return Work(values=2 * values, nodes=2 * count_parts(target))
    if not isinstance(target, Rows):
        return phases.work_to_convert(shape, source, target)
    work = phases.work_to_convert(shape, source, None)
    work = work.plus(Work(values=_PASSES_TO_CHANGE_FAMILY * values, nodes=4))
    return work.plus(work_to_convert(shape, in_order(shape[1:]), target))
