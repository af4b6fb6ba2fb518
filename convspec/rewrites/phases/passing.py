"""Layers between convolutions, done on phases so that they force no change of layout."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from math import gcd, prod

from convspec.arithmetic.size import Size
from convspec.arithmetic.window import Window, crop_start
from convspec.backends.arrays import Weights
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.lower import lower_step
from convspec.backends.onnx.steps import Step
from convspec.graph import Node, ops
from convspec.rewrites.form import Form, Work, stay_inside
from convspec.rewrites.phases.layout import Split, canonical, count_parts, is_usable, whole
from convspec.rewrites.phases.lines import Line, Stage, lines_of, remapping
from convspec.rewrites.phases.parts import Grid, Index, Parts, Sums
from convspec.rewrites.phases.work import work_of_stages

_EACH_POSITION_ALONE = (
    ops.Activation | ops.Affine | ops.BatchNorm | ops.ChannelScale | ops.ChannelShuffle | ops.Concat
    | ops.Elementwise | ops.LayerNorm | ops.PRelu | ops.Slice
)  # fmt: skip
POINTWISE = "on each phase"


def forms(step: Step, splits: tuple[Split, ...]) -> Iterator[Form]:
    op, sizes, outputs = step.node.op, step.inputs[0].shape[1:], step.node.shape[1:]
    reads, lines = canonical(splits), lines_of(sizes, splits)
    if isinstance(op, ops.Resize):
        yield from _upsampling(op, splits, sizes, outputs)
    elif reads is None:
        return
    elif isinstance(op, _EACH_POSITION_ALONE):
        if all(source.shape[1:] == outputs for source in step.inputs):
            yield Form(POINTWISE, reads, reads, Work(nodes=count_parts(splits)), _on_each_part)
    elif isinstance(op, ops.Crop):
        shifts = [Window(1, before=-crop_start(*pair)) for pair in zip(sizes, outputs, strict=True)]
        yield from _pooling("avg", shifts, step, lines)
    elif isinstance(op, ops.Pool):
        windows = [window.at(size) for window, size in zip(op.windows, sizes, strict=True)]
        if stay_inside(windows, sizes):
            yield from _pooling(op.reduce, windows, step, lines)
    elif isinstance(op, ops.AdaptivePool) and set(op.size) == {1}:
        work = Work(values=step.inputs[0].size, nodes=2 * count_parts(splits))
        yield Form(
            "global pool of phases",
            reads,
            canonical(whole(outputs)),
            work,
            partial(_global_pool, op, lines),
        )


def _on_each_part(emit: Emitter, step: Step, inputs: list[Grid], weights: Weights) -> Grid:
    def as_image(node: Node) -> Node:
        return replace(node, dims=(node.dims[0], Size(1), Size(1)), shape=(node.shape[0], 1, 1))

    step = Step(as_image(step.node), tuple(map(as_image, step.inputs)))
    return Grid.of(
        inputs[0].splits,
        lambda index: lower_step(step, [grid.names[index] for grid in inputs], weights, emit),
    )


def _upsampling(
    op: ops.Resize, splits: tuple[Split, ...], sizes: tuple[int, ...], outputs: tuple[int, ...]
) -> Iterator[Form]:
    """Doubling costs nothing: each part stands for two phases."""
    factors = [output / size for size, output in zip(sizes, outputs, strict=True)]
    if op.mode == "nearest" and set(factors) <= {1, 2, 4} and list(op.scale or factors) == factors:
        writes = tuple(
            Split(phases * int(factor), copies * int(factor))
            for (phases, copies), factor in zip(splits, factors, strict=True)
        )
        if is_usable(writes, outputs):
            yield Form(
                "repeated phases",
                canonical(splits),
                canonical(writes),
                Work(),
                lambda _, __, inputs, ___: Grid(writes, inputs[0].names),
            )


def _pooling(
    reduction: str, windows: list[Window], step: Step, lines: list[Line]
) -> Iterator[Form]:
    """For windows that lie wholly inside the input. A mean is one sum for each axis; a maximum
    compares one selection for each tap."""
    targets = [
        Line(
            output,
            Split(
                output
                if line.unrolled
                else line.split.phases // gcd(line.split.phases, window.stride)
            ),
            line.unrolled,
        )
        for window, line, output in zip(windows, lines, step.node.shape[1:], strict=True)
    ]
    writes = tuple(target.split for target in targets)
    if not is_usable(writes, step.node.shape[1:]) or max(window.kernel for window in windows) > 4:
        return

    def selection(axis: int, taps: slice) -> Stage:
        window = windows[axis]
        share = 1 / len(range(window.kernel)[taps])
        return remapping(
            lines[axis],
            targets[axis],
            window.stride,
            lambda phase: [(cell, share) for cell in window.taps(phase)[taps]],
        )

    stages = [
        [selection(axis, slice(tap, tap + 1)) for tap in range(window.kernel)]
        if reduction == "max"
        else [selection(axis, slice(None))]
        for axis, window in enumerate(windows)
    ]
    work = work_of_stages([each[0] for each in stages], range(len(stages)), step.node.shape[0])
    if reduction == "max":
        work = Work(
            values=step.inputs[0].size * 2,
            nodes=2 * count_parts(tuple(line.split for line in lines)),
        ).plus(work)
    reads = canonical(tuple(line.split for line in lines))
    yield Form("pool of phases", reads, canonical(writes), work, partial(_pool, stages, writes))


def _pool(
    stages: list[list[Stage]],
    writes: tuple[Split, ...],
    emit: Emitter,
    step: Step,
    inputs: list[Grid],
    weights: Weights,
) -> Grid:
    sums = Sums(emit, step.node.shape[0], len(stages))
    larger = _larger(sums)

    def along(parts: Parts, axis: int) -> Parts:
        taps = [sums.apply([(axis, stage)], parts) for stage in stages[axis]]
        return lambda index: reduce(larger, (tap(index) for tap in taps))

    return Grid.of(writes, reduce(along, range(len(stages)), inputs[0].names.__getitem__))


def _global_pool(
    op: ops.AdaptivePool,
    lines: list[Line],
    emit: Emitter,
    step: Step,
    inputs: list[Grid],
    weights: Weights,
) -> Grid:
    sums, names = Sums(emit, step.node.shape[0], len(lines)), inputs[0].names

    def share(index: Index) -> float:
        return prod(
            line.lengths[part] / sum(line.lengths) for line, part in zip(lines, index, strict=True)
        )

    if op.reduce == "max":
        pooled = reduce(_larger(sums), (emit("GlobalMaxPool", name) for name in names.values()))
    else:
        pooled = sums.total(
            sums.scaled(emit("GlobalAveragePool", name), share(index))
            for index, name in names.items()
        )
    return Grid.of(whole(step.node.shape[1:]), lambda _: pooled)


def _larger(sums: Sums) -> Callable[[str, str], str]:
    """max(a, b) as a + relu(b - a), since Max would leave the blocked layout."""

    def larger(first: str, second: str) -> str:
        return sums.total([sums.emit("Relu", sums.total([second, sums.scaled(first, -1)])), first])

    return lambda first, second: str(
        sums.emit.once(("larger", first, second), lambda: larger(first, second))
    )
