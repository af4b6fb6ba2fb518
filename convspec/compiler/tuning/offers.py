"""The forms worth trying for a node, given the layouts that its operands are in."""

from collections.abc import Iterator

from convspec.compiler.tuning.channels_last import forms as channels_last
from convspec.compiler.tuning.channels_last.rows import Rows, in_order
from convspec.compiler.tuning.form import PORTABLE, Form, Layout
from convspec.compiler.tuning.geometry import is_fixed
from convspec.compiler.tuning.polyphase import convolution, linear, pointwise, resampling
from convspec.compiler.tuning.polyphase.phases import Split, finest, is_unrolled, is_usable, whole
from convspec.graph import Node, ops


def forms(node: Node, layouts: tuple[Layout, ...], batch: int) -> Iterator[Form]:
    """The portable form is always among them, so an op needs no other."""
    yield PORTABLE
    yield from linear.forms(node)
    if _reads_equal_maps(node):
        yield from _forms_on_maps(node, layouts, batch)


def _reads_equal_maps(node: Node) -> bool:
    """Whether its operands are float tensors with spatial axes, all of one fixed size."""
    sizes = {each.shape[1:] for each in node.operands}
    are_floats = all(each.dtype == "float32" for each in node.operands)
    return len(sizes) == 1 and () not in sizes and are_floats and is_fixed(node)


def _forms_on_maps(node: Node, layouts: tuple[Layout, ...], batch: int) -> Iterator[Form]:
    sizes = node.inputs[0].shape[1:]
    orders = [layout for layout in layouts if isinstance(layout, Rows)]
    if not orders and isinstance(node.op, ops.Conv) and len(sizes) < 3:
        orders = [in_order(sizes)]
    for rows in dict.fromkeys(orders):
        yield from channels_last.forms(node, rows, batch)
    for splits in dict.fromkeys(_phases_to_read(node, layouts)):
        if not is_usable(splits, sizes):
            continue
        if isinstance(node.op, ops.Conv | ops.ConvTranspose):
            yield from convolution.forms(node, splits)
        else:
            yield from pointwise.forms(node, splits)
            yield from resampling.forms(node, splits)


def _phases_to_read(node: Node, layouts: tuple[Layout, ...]) -> Iterator[tuple[Split, ...]]:
    """Those that its operands are in already, and the fewest."""
    sizes = node.inputs[0].shape[1:]
    held = [
        layout if layout and not isinstance(layout, Rows) else whole(sizes) for layout in layouts
    ]
    if len(held) == 1:
        yield held[0]
    else:
        yield from (finest([each]) for each in held)
        yield finest(held)
    splits = list(whole(sizes))
    yield tuple(splits)
    if isinstance(node.op, ops.ConvTranspose):
        # At a stride of 2, two phases become the four of a Winograd tile that it may be added to.
        for axis in range(len(sizes)):
            if not is_unrolled(sizes, axis):
                splits[axis] = Split(2)
                yield tuple(splits)
