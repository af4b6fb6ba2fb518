"""Convolutions and transposed convolutions on phases: one form for each axis, nested."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import product
from math import prod

import numpy as np

from convspec.compiler.tuning.form import Form, Method, NodeToLower
from convspec.compiler.tuning.geometry import convolution_of
from convspec.compiler.tuning.mixed_filters import MixedFilters
from convspec.compiler.tuning.polyphase import direct
from convspec.compiler.tuning.polyphase.direct import AxisForm, Read
from convspec.compiler.tuning.polyphase.grid import (
    Index,
    PhaseGrid,
    Sums,
    Sweep,
    conv_attributes,
    indices,
)
from convspec.compiler.tuning.polyphase.phases import MOST_PHASES, Split, canonical, is_usable
from convspec.compiler.tuning.polyphase.sums import Addend, lines_of, work_of_stages
from convspec.compiler.tuning.polyphase.winograd import algorithm_for, winograd
from convspec.compiler.tuning.transforms import Winograd
from convspec.compiler.tuning.work import Work
from convspec.graph import Node, ops

#: By rank. A tile of 1 is direct. The last axis is split least, since long lines run fastest.
_TILES: dict[int, list[tuple[int, ...]]] = {
    1: [(2,), (3,), (4,)],
    2: [(2, 1), (3, 1), (4, 1), (2, 2), (4, 2), (4, 4)],
    3: [(2, 1, 1), (4, 1, 1), (2, 2, 1), (4, 2, 1), (4, 4, 1)],
}
#: The sums are fast only on whole blocks of channels, and pay only beside a larger product.
_BLOCK, _LEAST_CHANNELS = 8, 16
_LONGEST_KERNEL = 128


def forms(node: Node, splits: tuple[Split, ...]) -> Iterator[Form]:
    op, sizes, outputs = convolution_of(node), node.inputs[0].shape[1:], node.shape[1:]
    if max(op.weight.shape[2:]) > _LONGEST_KERNEL:
        return
    axes = list(zip(op.windows, lines_of(sizes, splits), outputs, strict=True))
    if isinstance(op, ops.ConvTranspose):
        if op.groups == 1 and max(window.stride for window in op.windows) <= MOST_PHASES:
            parts = [direct.transposed(*axis) for axis in axes]
            yield from _form(Method("direct"), node, splits, parts)
        return
    if op.padding_mode != "zeros":
        return
    axes = [(window.at(line.size), line, output) for window, line, output in axes]
    yield from _form(Method("direct"), node, splits, [direct.forward(*axis) for axis in axes])
    for algorithms in _algorithms(op):
        parts = [
            winograd(*axis, each) if each else direct.forward(*axis)
            for axis, each in zip(axes, algorithms, strict=True)
        ]
        tile = tuple(each.tile if each else 1 for each in algorithms)
        points = prod(each.products for each in algorithms if each)
        yield from _form(Method("Winograd", tile), node, splits, parts, points)


def _algorithms(op: ops.Conv) -> list[tuple[Winograd | None, ...]]:
    """For each tile that saves multiplications, each axis's algorithm, or None for direct."""
    channels = (op.weight.shape[0] // op.groups, op.weight.shape[1])
    if any(each % _BLOCK or each < _LEAST_CHANNELS for each in channels):
        return []
    by_tile = (tuple(map(algorithm_for, op.windows, tile)) for tile in _TILES[len(op.windows)])
    return list(filter(any, dict.fromkeys(by_tile)))


def _form(
    method: Method,
    node: Node,
    splits: tuple[Split, ...],
    parts: list[AxisForm | None],
    points: int = 1,
) -> Iterator[Form]:
    """One form, unless an axis has none, or it would be the portable lowering."""
    axes = [each for each in parts if each]
    written = tuple(each.split for each in axes)
    reads, writes = canonical(splits), canonical(written)
    if len(axes) == len(parts) and is_usable(written, node.shape[1:]) and (reads or writes):
        lower = partial(_lower, method, axes)
        yield Form(method, reads, writes, _work(node, axes), lower, points)


def _work(node: Node, axes: list[AxisForm]) -> Work:
    order, pairs = range(len(axes)), prod(convolution_of(node).weight.shape[:2])
    reads = [
        [(read, each.length) for each in axis.products for read in each.reads] for axis in axes
    ]
    macs = pairs * prod(sum(len(read.taps) * length for read, length in axis) for axis in reads)
    written = node.shape[0] * prod(sum(length for _, length in axis) for axis in reads)
    filters = [{tuple(mix for _, mix in read.taps) for read, _ in axis} for axis in reads]
    weights = pairs * prod(sum(len(taps) for taps in distinct) for distinct in filters)
    work = Work(macs, written / 4, prod(map(len, reads)), weights)
    work = work.plus(work_of_stages([axis.before for axis in axes], order, node.inputs[0].shape[0]))
    return work.plus(work_of_stages([axis.after for axis in axes], order[::-1], node.shape[0]))


def _lower(method: Method, axes: list[AxisForm], given: NodeToLower) -> PhaseGrid:
    emit, node, inputs, weights = given
    op, rank = convolution_of(node), len(axes)
    filters = MixedFilters(emit, node, weights)
    sums = Sums(emit, node.inputs[0].shape[0], rank)
    sources = sums.apply(enumerate(axis.before for axis in axes), inputs[0].part)
    cropped = cache(sums.term)

    def convolve(reads: Sequence[Read], lengths: list[int], bias: str | None) -> str:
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
                x = cropped(
                    x, axis, Addend(0, ((start, 1),)), available, available - start - excess
                )
                sweep = Sweep.of(
                    [place - start for place in taps],
                    read.stride,
                    available - start - excess,
                    length,
                )
            sweeps.append(sweep)
        groups = {"group": op.groups} if op.groups > 1 else {}
        return emit("Conv", x, filters.as_kernel(mixes), bias, **groups, **conv_attributes(sweeps))

    def multiplied(index: Index) -> list[str]:
        products = [axis.products[place] for axis, place in zip(axes, index, strict=True)]
        bias = filters.bias if all(each.biased for each in products) else None
        lengths = [each.length for each in products]
        first, *others = product(*(each.reads for each in products))
        return [convolve(first, lengths, bias), *(convolve(each, lengths, None) for each in others)]

    splits, after = tuple(axis.split for axis in axes), Sums(emit, node.shape[0], rank)
    if method.algorithm == "direct":
        unsummed = {index: multiplied(index) for index in indices(splits)}
        return PhaseGrid(splits, cache(lambda index: after.total(unsummed[index])), unsummed)
    stages = reversed(list(enumerate(axis.after for axis in axes)))
    return PhaseGrid.of(
        splits, after.apply(stages, cache(lambda index: after.total(multiplied(index))))
    )
