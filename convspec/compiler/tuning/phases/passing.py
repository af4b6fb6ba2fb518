"""Layers between convolutions, done on phases so that they force no change of layout."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial, reduce
from math import gcd, prod

from convspec.arithmetic.size import Size
from convspec.arithmetic.window import Window, crop_start
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.steps import Step, lower_step
from convspec.compiler.tuning.form import Form, Work
from convspec.compiler.tuning.phases.layout import Split, canonical, count_parts, is_usable, whole
from convspec.compiler.tuning.phases.lines import Line, Stage, lines_of, remapping
from convspec.compiler.tuning.phases.parts import Grid, Index, Parts, Sums
from convspec.compiler.tuning.steps import repeat_factors, stay_inside
from convspec.graph import Node, ops
from convspec.support.arrays import Weights

_EACH_POSITION_ALONE = (
    ops.Activation | ops.Affine | ops.BatchNorm | ops.ChannelScale | ops.ChannelShuffle | ops.Concat
    | ops.Elementwise | ops.LayerNorm | ops.PRelu | ops.Slice
)  # fmt: skip
#: onnxruntime keeps these in its blocked layout only where they directly follow a Conv.
_ONLY_AFTER_CONV = ("leaky_relu", "relu6")
POINTWISE = "on each phase"


def forms(step: Step, splits: tuple[Split, ...]) -> Iterator[Form]:
    op, sizes, outputs = step.node.op, step.inputs[0].shape[1:], step.node.shape[1:]
    reads, lines = canonical(splits), lines_of(sizes, splits)
    if isinstance(op, ops.Activation) and op.function in _ONLY_AFTER_CONV:
        work = Work(values=step.node.size / 2, nodes=count_parts(splits))
        yield Form("fused with a copy", reads, reads, work, _after_a_copy)
    if factors := repeat_factors(step):
        yield from _upsampling(factors, splits, outputs)
    elif reads is None:
        return
    elif isinstance(op, _EACH_POSITION_ALONE):
        if all(source.shape[1:] == outputs for source in step.inputs):
            lower = _added if getattr(op, "operation", None) == "add" else _on_each_part
            yield Form(POINTWISE, reads, reads, Work(nodes=count_parts(splits)), lower)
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


def _added(emit: Emitter, step: Step, inputs: list[Grid], weights: Weights) -> Grid:
    sums = Sums(emit, step.node.shape[0], 2)

    def part(index: Index) -> str:
        first, *others = names = [grid.names[index] for grid in inputs]
        is_mergeable = any(map(sums.can_absorb, names))
        if is_mergeable or any(each.shape != step.node.shape for each in step.inputs):
            return sums.total(names)
        # The first operand is usually the layer just before, which nothing else reads.
        return sums.total([first, *(sums.scaled(name, 1) for name in others)])

    return Grid.of(inputs[0].splits, part)


def _after_a_copy(emit: Emitter, step: Step, inputs: list[Grid], weights: Weights) -> Grid:
    (splits, names), sums = inputs[0], Sums(emit, step.node.shape[0], 2)
    copied = Grid.of(splits, lambda index: sums.scaled(names[index], 1))
    return _on_each_part(emit, step, [copied], weights)


def _upsampling(
    factors: tuple[int, ...], splits: tuple[Split, ...], outputs: tuple[int, ...]
) -> Iterator[Form]:
    """Doubling costs nothing: each part stands for two phases."""
    writes = tuple(
        Split(phases * factor, copies * factor)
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

    def along(axis: int) -> list[Stage] | Window:
        if reduction == "avg":
            return [selection(axis, slice(None))]
        if lines[axis].split == Split() and not lines[axis].unrolled:
            return windows[axis]
        return [selection(axis, slice(tap, tap + 1)) for tap in range(windows[axis].kernel)]

    stages = [along(axis) for axis in range(len(windows))]
    work = Work(
        values=1.5 * step.inputs[0].size, nodes=2 * prod(line.split.parts for line in lines)
    )
    reads = canonical(tuple(line.split for line in lines))
    yield Form("pool of phases", reads, canonical(writes), work, partial(_pool, stages, writes))


def _pool(
    stages: list[list[Stage] | Window],
    writes: tuple[Split, ...],
    emit: Emitter,
    step: Step,
    inputs: list[Grid],
    weights: Weights,
) -> Grid:
    sums = Sums(emit, step.node.shape[0], len(stages))
    larger = _larger(sums)

    def along(parts: Parts, axis: int) -> Parts:
        if isinstance(how := stages[axis], Window):
            first = axis == len(stages) - 2
            fields = {"kernel_shape": how.kernel, "strides": how.stride, "dilations": how.dilation}
            attributes = {key: [value, 1] if first else [1, value] for key, value in fields.items()}
            return cache(lambda index: emit("MaxPool", parts(index), **attributes))
        taps = [sums.apply([(axis, stage)], parts) for stage in how]
        return lambda index: reduce(larger, (tap(index) for tap in taps))

    # A true pool is one pass, so it goes first and leaves less for the others.
    order = sorted(range(len(stages)), key=lambda axis: not isinstance(stages[axis], Window))
    return Grid.of(writes, reduce(along, order, inputs[0].names.__getitem__))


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
        excess = sums.emit("Relu", sums.total([second, sums.scaled(first, -1)]))
        return sums.total([excess, sums.scaled(first, 1)])

    return lambda first, second: str(
        sums.emit.once(("larger", first, second), lambda: larger(first, second))
    )
