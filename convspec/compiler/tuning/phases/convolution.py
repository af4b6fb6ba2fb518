"""Convolutions and transposed convolutions on phases: one form for each axis, nested."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import product
from math import prod

import numpy as np

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.steps import Step
from convspec.compiler.tuning.filters import Filters
from convspec.compiler.tuning.form import Form, Work
from convspec.compiler.tuning.phases import polyphase
from convspec.compiler.tuning.phases.layout import MOST_PHASES, Split, canonical, is_usable
from convspec.compiler.tuning.phases.lines import Term, lines_of
from convspec.compiler.tuning.phases.parts import Grid, Index, Sums, Sweep, conv_attributes
from convspec.compiler.tuning.phases.polyphase import AxisForm, Read
from convspec.compiler.tuning.phases.winograd import piece_length, winograd
from convspec.compiler.tuning.phases.work import work_of_stages
from convspec.compiler.tuning.steps import convolution_of
from convspec.graph import ops
from convspec.support.arrays import Weights

#: By rank. A tile of 1 is the direct form. Rows come first: their parts keep long, fast lines.
_TILES: dict[int, list[tuple[int, ...]]] = {
    1: [(2,), (3,), (4,)],
    2: [(2, 1), (3, 1), (4, 1), (2, 2), (4, 2), (4, 4)],
    3: [(2, 1, 1), (4, 1, 1), (2, 2, 1), (4, 2, 1), (4, 4, 1)],
}
#: The sums are fast only on whole blocks of channels, and pay only beside a larger product.
_BLOCK, _LEAST_CHANNELS = 8, 16
_LONGEST_KERNEL = 128


def forms(step: Step, splits: tuple[Split, ...]) -> Iterator[Form]:
    op, source = step.node.op, step.inputs[0]
    if (
        not isinstance(op, ops.Conv | ops.ConvTranspose)
        or max(op.weight.shape[2:]) > _LONGEST_KERNEL
    ):
        return
    sizes, outputs = source.shape[1:], step.node.shape[1:]
    axes = list(zip(op.windows, lines_of(sizes, splits), outputs, strict=True))
    if isinstance(op, ops.ConvTranspose):
        if op.groups == 1 and max(window.stride for window in op.windows) <= MOST_PHASES:
            yield from _form(
                "polyphase", step, splits, [polyphase.transposed(*axis) for axis in axes]
            )
        return
    if op.padding_mode != "zeros":
        return
    axes = [(window.at(line.size), line, output) for window, line, output in axes]
    folds_upsampling = any(split.copies > 1 for split in splits)
    yield from _form(
        "polyphase" + " with upsampling" * folds_upsampling,
        step,
        splits,
        [polyphase.direct(*axis) for axis in axes],
    )
    for tile in tiles(step):
        parts = [
            winograd(*axis, size) if size > 1 else polyphase.direct(*axis)
            for axis, size in zip(axes, tile, strict=True)
        ]
        points = prod(
            size + (piece_length(window.kernel, size) or 1) - 1
            for size, window in zip(tile, op.windows, strict=True)
        )
        yield from _form(f"Winograd {'×'.join(map(str, tile))}", step, splits, parts, points)


def tiles(step: Step) -> list[tuple[int, ...]]:
    """The Winograd tiles that would save multiplications."""
    op = step.node.op
    if not isinstance(op, ops.Conv):
        return []
    channels = (step.inputs[0].shape[0] // op.groups, step.node.shape[0] // op.groups)
    if any(each % _BLOCK or each < _LEAST_CHANNELS for each in channels):
        return []
    saving = (
        tuple(
            size if window.stride == 1 and piece_length(window.kernel, size) else 1
            for size, window in zip(tile, op.windows, strict=True)
        )
        for tile in _TILES[len(op.windows)]
    )
    return [tile for tile in dict.fromkeys(saving) if max(tile) > 1]


def _form(
    name: str, step: Step, splits: tuple[Split, ...], parts: list[AxisForm | None], points: int = 1
) -> Iterator[Form]:
    axes = [each for each in parts if each]
    writes = tuple(each.split for each in axes)
    unchanged = canonical(splits) is None and canonical(writes) is None
    if len(axes) == len(parts) and is_usable(writes, step.node.shape[1:]) and not unchanged:
        yield Form(
            name,
            canonical(splits),
            canonical(writes),
            _work(step, axes),
            partial(_lower, axes),
            points,
        )


def _work(step: Step, axes: list[AxisForm]) -> Work:
    order, pairs = range(len(axes)), prod(convolution_of(step).weight.shape[:2])
    reads = [
        [(read, each.length) for each in axis.products for read in each.reads] for axis in axes
    ]
    macs = pairs * prod(sum(len(read.taps) * length for read, length in axis) for axis in reads)
    written = step.node.shape[0] * prod(sum(length for _, length in axis) for axis in reads)
    filters = [{tuple(mix for _, mix in read.taps) for read, _ in axis} for axis in reads]
    weights = pairs * prod(sum(len(taps) for taps in distinct) for distinct in filters)
    work = Work(macs, written / 4, prod(map(len, reads)), weights)
    work = work.plus(work_of_stages([axis.before for axis in axes], order, step.inputs[0].shape[0]))
    return work.plus(work_of_stages([axis.after for axis in axes], order[::-1], step.node.shape[0]))


def _lower(
    axes: list[AxisForm], emit: Emitter, step: Step, inputs: list[Grid], weights: Weights
) -> Grid:
    op, rank = convolution_of(step), len(axes)
    filters = Filters(emit, step, weights)
    sums = Sums(emit, step.inputs[0].shape[0], rank)
    sources = sums.apply(enumerate(axis.before for axis in axes), inputs[0].names.__getitem__)
    cropped = cache(sums.term)

    def convolve(reads: Sequence[Read], lengths: list[int], offset: str | None) -> str:
        x, sweeps, mixes = sources(tuple(read.source for read in reads)), [], []
        for axis, (read, length) in enumerate(zip(reads, lengths, strict=True)):
            stage, taps = axes[axis].before, dict(read.taps)
            available = stage.lengths[stage.results[read.source]]
            sweep = Sweep.of(list(taps), read.stride, available, length)
            mixes.append(
                np.array(
                    [taps.get(place, [0] * op.windows[axis].kernel) for place in sweep.offsets],
                    np.float64,
                )
            )
            start, excess = max(-sweep.before, 0), max(-sweep.after, 0)
            if start or excess:
                x = cropped(x, axis, Term(0, ((start, 1),)), available, available - start - excess)
                sweep = Sweep.of(
                    [place - start for place in taps],
                    read.stride,
                    available - start - excess,
                    length,
                )
            sweeps.append(sweep)
        groups = {"group": op.groups} if op.groups > 1 else {}
        return emit(
            "Conv", x, filters.as_kernel(mixes), offset, **groups, **conv_attributes(sweeps)
        )

    @cache
    def multiplied(index: Index) -> str:
        products = [axis.products[place] for axis, place in zip(axes, index, strict=True)]
        biased, lengths = all(each.biased for each in products), [each.length for each in products]
        every_read = product(*(each.reads for each in products))
        terms = [
            convolve(reads, lengths, filters.bias if biased and not place else None)
            for place, reads in enumerate(every_read)
        ]
        return sums.total([*(onto.names[index] for onto in inputs[1:]), *terms])

    stages = reversed(list(enumerate(axis.after for axis in axes)))
    return Grid.of(
        tuple(axis.split for axis in axes),
        Sums(emit, step.node.shape[0], rank).apply(stages, multiplied),
    )
