"""Questions about a step that several rewrites ask."""

from collections.abc import Sequence

from convspec.arithmetic.window import Window
from convspec.backends.onnx.steps import Step
from convspec.graph import Node, ops


class Accumulating(ops.ConvTranspose):
    """Its result is added to its second input."""


def is_fixed(step: Step) -> bool:
    """Rewrites need sizes that are known now."""
    return not any(node.dynamic for node in (*step.inputs, step.node))


def operands_of(step: Step) -> tuple[Node, ...]:
    """A `like` input gives only its size, so it is not read where that is known."""
    if isinstance(step.node.op, Accumulating) or not is_fixed(step):
        return step.inputs
    return step.inputs[: len(step.node.operands)]


def convolution_of(step: Step) -> ops.Conv | ops.ConvTranspose:
    assert isinstance(step.node.op, ops.Conv | ops.ConvTranspose)
    return step.node.op


def stay_inside(windows: Sequence[Window], sizes: Sequence[int]) -> bool:
    """Whether no window reaches any padding, which in both families can only be zero."""
    axes = zip(windows, sizes, strict=True)
    return all(not each.before and each.extent(each.output(size)) <= size for each, size in axes)


def tiles_its_output(step: Step) -> bool:
    """Whether a transposed convolution's patches cover its output, with no overlap and no gap."""
    axes = zip(
        convolution_of(step).windows, step.inputs[0].shape[1:], step.node.shape[1:], strict=True
    )
    return all(
        window.kernel == window.span == window.stride
        and not window.before
        and output == size * window.stride
        for window, size, output in axes
    )


def repeat_factors(step: Step) -> tuple[int, ...] | None:
    """Those of a nearest upsampling by 1, 2 or 4 along each axis."""
    op = step.node.op
    if not isinstance(op, ops.Resize) or op.mode != "nearest":
        return None
    sizes = zip(step.inputs[0].shape[1:], step.node.shape[1:], strict=True)
    factors = [output / size for size, output in sizes]
    is_exact = set(factors) <= {1, 2, 4} and list(op.scale or factors) == factors
    return tuple(map(int, factors)) if is_exact else None
