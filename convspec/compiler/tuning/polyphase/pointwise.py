"""Ops that read each position alone, run on each part so that they force no change of layout."""

from collections.abc import Iterator

from convspec.compiler.tuning.form import Form, Method, NodeToLower
from convspec.compiler.tuning.polyphase.grid import Index, PhaseGrid, Sums
from convspec.compiler.tuning.polyphase.phases import Split, canonical, count_parts
from convspec.compiler.tuning.work import Work
from convspec.graph import Node, ops

#: A part always has two axes. The ops of other families may have a setting for each axis.
_ANY_RANK = ("activation", "normalization", "join")
#: onnxruntime keeps these in its blocked layout only where they directly follow a Conv.
_ONLY_AFTER_CONV = ("leaky_relu", "relu6")


def forms(node: Node, splits: tuple[Split, ...]) -> Iterator[Form]:
    op, layout, parts = node.op, canonical(splits), count_parts(splits)
    if isinstance(op, ops.Activation) and op.function in _ONLY_AFTER_CONV:
        work = Work(values=node.size / 2, nodes=parts)
        yield Form(Method("copy"), layout, layout, work, _after_a_copy)
    if layout and node.is_pointwise and (len(splits) == 2 or op.family in _ANY_RANK):
        is_sum = isinstance(op, ops.Elementwise) and op.operation == "add"
        is_sum = is_sum and all(each.shape == node.shape for each in node.inputs)
        if is_sum and any(isinstance(each.op, ops.ConvTranspose) for each in node.inputs):
            # It is free: the transposed convolution's products accumulate onto the other operand.
            yield Form(Method("pointwise"), layout, layout, Work(), _added)
        else:
            lower = _added if is_sum else _on_each_part
            yield Form(
                Method("pointwise"), layout, layout, Work(nodes=parts), lower, adds_work=True
            )


def _on_each_part(given: NodeToLower) -> PhaseGrid:
    _, node, inputs, _ = given
    splits = inputs[0].splits

    def part(index: Index) -> str:
        *_, height, width = 1, *map(Split.length, splits, index, node.shape[1:])
        names = [grid.part(index) for grid in inputs]
        return given.lower_reshaped(names, lambda channels: (channels, height, width))

    return PhaseGrid.of(splits, part)


def _added(given: NodeToLower) -> PhaseGrid:
    """Each Add needs a Conv to merge into: a convolution's product, or else a copy."""
    emit, node, inputs, _ = given
    sums = Sums(emit, node.shape[0], 2)

    def part(index: Index) -> str:
        names = [grid.part(index) for grid in inputs if not grid.products]
        names += [name for grid in inputs if grid.products for name in grid.products[index]]
        if any(map(sums.can_absorb, names)):
            return sums.total(names)
        # The first operand is usually the layer just before, which can be overwritten.
        return sums.total([names[0], *(sums.scaled(name, 1) for name in names[1:])])

    return PhaseGrid.of(inputs[0].splits, part)


def _after_a_copy(given: NodeToLower) -> PhaseGrid:
    (source,), sums = given.inputs, Sums(given.emit, given.node.shape[0], 2)
    copied = PhaseGrid.of(source.splits, lambda index: sums.scaled(source.part(index), 1))
    return _on_each_part(given._replace(inputs=[copied]))
