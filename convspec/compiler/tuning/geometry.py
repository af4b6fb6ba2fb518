"""Questions about a node that several forms ask."""

from collections.abc import Sequence

from convspec.arithmetic.window import Window
from convspec.graph import Node, ops


def is_fixed(node: Node) -> bool:
    """Whether its sizes are known now. Otherwise only the portable lowering will do."""
    return not any(each.dynamic for each in (*node.inputs, node))


def tensors_read(node: Node) -> tuple[Node, ...]:
    """A `like` input gives only its size, so it is not read where that is known."""
    return node.operands if node.op.reads == "one_and_size" and is_fixed(node) else node.inputs


def convolution_of(node: Node) -> ops.Conv | ops.ConvTranspose:
    assert isinstance(node.op, ops.Conv | ops.ConvTranspose)
    return node.op


def stay_inside(windows: Sequence[Window], sizes: Sequence[int]) -> bool:
    """Whether no window reaches any padding, which in both families can only be zero."""
    axes = zip(windows, sizes, strict=True)
    return all(not each.before and each.extent(each.output(size)) <= size for each, size in axes)


def tiles_its_output(node: Node) -> bool:
    """Whether a transposed convolution's patches cover its output, with no overlap and no gap."""
    axes = zip(convolution_of(node).windows, node.inputs[0].shape[1:], node.shape[1:], strict=True)
    return all(
        window.kernel == window.span == window.stride
        and not window.before
        and output == size * window.stride
        for window, size, output in axes
    )


def repeat_factors(node: Node) -> tuple[int, ...] | None:
    """The factor along each axis, if the node is a nearest upsampling by 1, 2 or 4."""
    op = node.op
    if not isinstance(op, ops.Resize) or op.mode != "nearest":
        return None
    sizes = zip(node.inputs[0].shape[1:], node.shape[1:], strict=True)
    factors = [output / size for size, output in sizes]
    is_exact = set(factors) <= {1, 2, 4} and list(op.scale or factors) == factors
    return tuple(map(int, factors)) if is_exact else None
