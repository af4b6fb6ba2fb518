"""What several passes need to know about layers with filters: convolutions and linear layers."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import TypeVar

from convspec.arithmetic.window import Window
from convspec.graph import Graph, Node, Parameter, ops
from convspec.graph.ops import Filtering
from convspec.support.arrays import Array
from convspec.weights.derived import DerivedWeights

_Op = TypeVar("_Op", bound=Filtering)


def explicit_windows(node: Node) -> tuple[Window, ...]:
    """A convolution's windows. `same_upper` is left only where the padding is not known yet."""
    if not isinstance(node.op, ops.Conv):
        return ()
    return tuple(
        window if size.dynamic and window.span > 1 else window.at(size.value)
        for window, size in zip(node.op.windows, node.inputs[0].dims[1:], strict=True)
    )


def pads_its_input(node: Node) -> bool:
    return any(any(each.padding) or each.same_upper for each in explicit_windows(node))


def groups_of(op: Filtering) -> int:
    return 1 if isinstance(op, ops.Linear) else op.groups


def filters_key(op: Filtering) -> Hashable:
    """Equal for layers in which the same weights fall on the same channels."""
    return type(op), groups_of(op), op.weight, op.bias


def would_unshare(graph: Graph, keys: Mapping[Node, Hashable]) -> set[Node]:
    """The nodes whose shared weight would be stored more than once, if each node in `keys` were
    given new filters. Nodes with equal keys are given the same ones."""
    users = defaultdict(list)
    for node in graph.live if keys else ():
        if isinstance(node.op, Filtering) and isinstance(node.op.weight, Parameter):
            users[node.op.weight].append(node)
    return {
        node
        for nodes in users.values()
        if len(nodes) > 1 and len({keys.get(each) for each in nodes}) > 1
        for node in nodes
    }


def with_filters(
    op: _Op,
    path: str,
    weights: DerivedWeights,
    key: Hashable,
    weight: Callable[[], Array],
    bias: Callable[[], Array] | None,
    shape: tuple[int, ...] | None = None,
) -> _Op:
    """The op with new filters, which are computed when they are wanted."""
    shape = shape or op.weight.shape
    outputs = shape[1] * op.groups if isinstance(op, ops.ConvTranspose) else shape[0]
    return replace(
        op,
        weight=weights.add(f"{path}.weight", shape, "kernel", weight, key),
        bias=weights.add(f"{path}.bias", (outputs,), "bias", bias, key) if bias else None,
    )
