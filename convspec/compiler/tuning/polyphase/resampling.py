"""Pools, crops and nearest upsampling on phases, so that they force no change of layout."""

from collections.abc import Iterator
from functools import cache, partial, reduce
from math import gcd, prod

from convspec.arithmetic.window import Window, crop_start
from convspec.compiler.tuning.form import Form, Method, NodeToLower
from convspec.compiler.tuning.geometry import repeat_factors, stay_inside
from convspec.compiler.tuning.polyphase.grid import Parts, PhaseGrid, Sums
from convspec.compiler.tuning.polyphase.phases import Split, canonical, is_usable
from convspec.compiler.tuning.polyphase.sums import Line, Stage, lines_of, remapping
from convspec.compiler.tuning.work import Work
from convspec.graph import Node, ops

_LONGEST_POOL = 4


def forms(node: Node, splits: tuple[Split, ...]) -> Iterator[Form]:
    op, sizes, outputs = node.op, node.inputs[0].shape[1:], node.shape[1:]
    if factors := repeat_factors(node):
        yield from _upsampling(factors, splits, outputs)
    elif canonical(splits) is None:
        return
    elif isinstance(op, ops.Crop):
        shifts = [Window(1, before=-crop_start(*pair)) for pair in zip(sizes, outputs, strict=True)]
        yield from _pooling("avg", shifts, node, lines_of(sizes, splits))
    elif isinstance(op, ops.Pool):
        windows = list(map(Window.at, op.windows, sizes))
        if stay_inside(windows, sizes) and max(each.kernel for each in windows) <= _LONGEST_POOL:
            yield from _pooling(op.reduce, windows, node, lines_of(sizes, splits))


def _upsampling(
    factors: tuple[int, ...], splits: tuple[Split, ...], outputs: tuple[int, ...]
) -> Iterator[Form]:
    """It costs nothing: each stored part now counts as several neighbouring phases."""
    writes = tuple(
        Split(phases * factor, copies * factor)
        for (phases, copies), factor in zip(splits, factors, strict=True)
    )
    if is_usable(writes, outputs):
        yield Form(
            Method("repeat"),
            canonical(splits),
            canonical(writes),
            lower=lambda given: PhaseGrid(writes, given.inputs[0].part),
        )


def _pooling(
    reduction: str, windows: list[Window], node: Node, lines: list[Line]
) -> Iterator[Form]:
    """For windows that lie wholly inside the input. A mean is one sum for each axis; a maximum
    compares one selection for each tap."""
    writes = tuple(
        Split(output if line.unrolled else line.split.phases // gcd(line.split.phases, each.stride))
        for each, line, output in zip(windows, lines, node.shape[1:], strict=True)
    )
    if not is_usable(writes, node.shape[1:]):
        return
    targets = lines_of(node.shape[1:], writes)

    def selection(axis: int, taps: slice) -> Stage:
        window = windows[axis]
        share = 1 / len(range(window.kernel)[taps])
        return remapping(
            lines[axis],
            targets[axis],
            window.stride,
            lambda phase: [(cell, share) for cell in window.taps(phase)[taps]],
        )

    def along(axis: int) -> list[Stage] | Window:
        if reduction == "avg":
            return [selection(axis, slice(None))]
        if lines[axis].split == Split() and not lines[axis].unrolled:
            return windows[axis]
        return [selection(axis, slice(tap, tap + 1)) for tap in range(windows[axis].kernel)]

    stages = [along(axis) for axis in range(len(windows))]
    work = Work(
        values=1.5 * node.inputs[0].size, nodes=2 * prod(line.split.parts for line in lines)
    )
    reads = canonical(tuple(line.split for line in lines))
    yield Form(Method("pool"), reads, canonical(writes), work, partial(_pool, stages, writes))


def _pool(
    stages: list[list[Stage] | Window], writes: tuple[Split, ...], given: NodeToLower
) -> PhaseGrid:
    emit, node, inputs, _ = given
    sums = Sums(emit, node.shape[0], len(stages))
    larger = cache(partial(_larger, sums))

    def along(parts: Parts, axis: int) -> Parts:
        if isinstance(how := stages[axis], Window):
            first = axis == len(stages) - 2
            fields = {"kernel_shape": how.kernel, "strides": how.stride, "dilations": how.dilation}
            attributes = {key: [value, 1] if first else [1, value] for key, value in fields.items()}
            return cache(lambda index: emit("MaxPool", parts(index), **attributes))
        taps = [sums.apply([(axis, stage)], parts) for stage in how]
        return lambda index: reduce(larger, (tap(index) for tap in taps))

    # A MaxPool is one pass, so it goes first and leaves less for the others.
    order = sorted(range(len(stages)), key=lambda axis: not isinstance(stages[axis], Window))
    return PhaseGrid.of(writes, reduce(along, order, inputs[0].part))


def _larger(sums: Sums, first: str, second: str) -> str:
    """max(a, b) as a + relu(b - a), since Max would leave the blocked layout."""
    excess = sums.emit("Relu", sums.total([second, sums.scaled(first, -1)]))
    return sums.total([excess, sums.scaled(first, 1)])
