"""From any layout to any other. Between the families, the way is through the plain tensor."""

from math import prod

from convspec.backends.onnx.emitter import Emitter
from convspec.rewrites.form import Layout, Work
from convspec.rewrites.phases import conversion as phases
from convspec.rewrites.phases.parts import Grid
from convspec.rewrites.rows import conversion as rows
from convspec.rewrites.rows.layout import Rows

_PASSES_TO_CHANGE_FAMILY = 4


def convert(
    emit: Emitter, value: str | Grid, shape: tuple[int, ...], source: Layout, target: Layout
) -> str | Grid:
    if isinstance(source, Rows):
        if isinstance(target, Rows):
            return rows.reordered(emit, str(value), shape, source, target)
        value = rows.from_rows(emit, str(value), shape, source)
    if not isinstance(target, Rows):
        return phases.convert(emit, value, shape, target)
    in_order = Rows.in_order(len(shape) - 1)
    x = rows.to_rows(emit, str(phases.convert(emit, value, shape, None)), shape)
    return x if target == in_order else rows.reordered(emit, x, shape, in_order, target)


def work_to_convert(shape: tuple[int, ...], source: Layout, target: Layout) -> Work:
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
