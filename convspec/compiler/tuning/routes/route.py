"""A route, and the steps that it makes up."""

from dataclasses import replace
from typing import NamedTuple

from convspec.arithmetic.size import Size
from convspec.backends.onnx.steps import Step
from convspec.graph import Node, Parameter, ops


class Route(NamedTuple):
    """`remark` tells the report how it differs from the network as written."""

    steps: tuple[Step, ...]
    remark: str = ""


def made_up(like: Node, op: ops.Op, inputs: tuple[Node, ...], shape: tuple[int, ...]) -> Step:
    """A step that counts as part of the layer that `like` belongs to."""
    return Step(
        replace(like, op=op, inputs=inputs, dims=tuple(map(Size, shape)), shape=shape), inputs
    )


def derived_kernel(*shape: int) -> Parameter:
    """It has a shape, but no values of its own."""
    return Parameter("", shape, "kernel")
