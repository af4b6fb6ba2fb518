"""From any layout to any other. Between the families, the way is through the plain tensor."""

from math import prod
from typing import Any

from convspec.backends.onnx.emitter import Emitter
from convspec.rewrites.form import Layout, Sliced, Work
from convspec.rewrites.phases import conversion as phases
from convspec.rewrites.rows import conversion as rows
from convspec.rewrites.rows.layout import Rows
from convspec.rewrites.slicing import on_one_slice

_PASSES_TO_CHANGE_FAMILY = 4


def convert(
    emit: Emitter, value: Any, shape: tuple[int, ...], source: Layout, target: Layout
) -> Any:
    if source == target:
        return value
    if isinstance(source, Sliced):
        stays = isinstance(target, Sliced) and target.slices == source.slices
        inner = target.inner if isinstance(target, Sliced) and stays else None
        with on_one_slice(emit, source.slices):
            slices = [convert(emit, each, shape, source.inner, inner) for each in value]
        return (
            slices if stays else convert(emit, emit("Concat", *slices, axis=0), shape, None, target)
        )
    if isinstance(target, Sliced):
        x, size = convert(emit, value, shape, source, None), (emit.batch or 0) // target.slices
        slices = [
            emit("Slice", x, [at * size], [(at + 1) * size], [0]) for at in range(target.slices)
        ]
        return convert(emit, slices, shape, Sliced(None, target.slices), target)
    if isinstance(source, Rows):
        if isinstance(target, Rows):
            return rows.reordered(emit, value, shape, source, target)
        value = rows.from_rows(emit, value, shape, source)
    if not isinstance(target, Rows):
        return phases.convert(emit, value, shape, target)
    in_order = Rows.in_order(len(shape) - 1)
    x = rows.to_rows(emit, str(phases.convert(emit, value, shape, None)), shape)
    return x if target == in_order else rows.reordered(emit, x, shape, in_order, target)


def work_to_convert(shape: tuple[int, ...], source: Layout, target: Layout) -> Work:
    if source == target:
        return Work()
    if isinstance(source, Sliced) and isinstance(target, Sliced):
        work = work_to_convert(shape, source.inner, target.inner)
        return work._replace(nodes=work.nodes * source.slices)
    if isinstance(source, Sliced):
        there = work_to_convert(shape, source, Sliced(None, source.slices))
        return there.plus(work_to_convert(shape, None, target)).plus(
            Work(values=_PASSES_TO_CHANGE_FAMILY * prod(shape))
        )
    if isinstance(target, Sliced):
        return work_to_convert(shape, target, source)
    if isinstance(source, Rows) and isinstance(target, Rows):
        return Work(values=prod(shape), nodes=1, stored=4 * sum(shape[1:]))
    work = phases.work_to_convert(
        shape,
        None if isinstance(source, Rows) else source,
        None if isinstance(target, Rows) else target,
    )
    if isinstance(source, Rows) or isinstance(target, Rows):
        passes = _PASSES_TO_CHANGE_FAMILY + (isinstance(target, Rows) and target.is_tiled)
        work = work.plus(Work(values=passes * prod(shape), nodes=5, stored=4 * sum(shape[1:])))
    return work
