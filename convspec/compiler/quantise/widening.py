"""Dead channels, added so that depthwise layers have a multiple of 16.

onnxruntime's fast int8 kernel takes no other number. The convolutions on either side get filters
and weights of zero for them, so the results stay as they are.
"""

from dataclasses import replace

import numpy as np

from convspec.graph import Graph, Node, Parameter, ops
from convspec.graph.rebuilding import new_node, substitute
from convspec.support.arrays import Weights
from convspec.weights.derived import DerivedWeights

_MULTIPLE = 16
#: Any more would cost the neighbours what the depthwise layer gains.
_MOST_GROWTH = 1.35


def widen_depthwise(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    widths: dict[Node, int] = {}
    for node in graph.live:
        if _is_depthwise(node) and node not in widths:
            width = -(-node.shape[0] // _MULTIPLE) * _MULTIPLE
            if node.shape[0] < width <= _MOST_GROWTH * node.shape[0]:
                widths |= dict.fromkeys(_sharing_channels(graph, node), width)
    derived = DerivedWeights(weights)

    def padded(parameter: Parameter, *sizes: int) -> Parameter:
        shape = (*sizes, *parameter.shape[len(sizes) :])
        amounts = [(0, new - old) for new, old in zip(shape, parameter.shape, strict=True)]
        return derived.add(
            parameter.name, shape, parameter.role, lambda: np.pad(weights[parameter.name], amounts)
        )

    made: dict[Node, Node] = {}
    for node in graph.live:
        if node in widths or any(each in widths for each in node.operands):
            op, inputs = node.op, [made[each] if each in widths else each for each in node.inputs]
            if isinstance(op, ops.Conv) and isinstance(op.weight, Parameter):
                width = widths.get(node, node.shape[0])
                groups = width if op.groups > 1 else 1
                weight = padded(op.weight, width, inputs[0].shape[0] // groups)
                op = replace(
                    op, groups=groups, weight=weight, bias=op.bias and padded(op.bias, width)
                )
            made[node] = new_node(op, inputs, node.scope)
    ends = {node: each for node, each in made.items() if node not in widths}
    return substitute(graph, ends), derived


def _sharing_channels(graph: Graph, start: Node) -> set[Node]:
    """The tensors that must all grow if this one does, or none if any of them cannot."""
    found, waiting = set(), [start]
    while waiting:
        if (node := waiting.pop()) in found:
            continue
        found.add(node)
        users = [node, *graph.readers[node]]
        if node in graph.outputs.values() or not all(
            _is_dense(u) or _keeps_channels(u) for u in users
        ):
            return set()
        waiting += [n for user in users if not _is_dense(user) for n in (user, *user.operands)]
    return found


def _is_dense(node: Node) -> bool:
    op = node.op
    return isinstance(op, ops.Conv) and isinstance(op.weight, Parameter) and op.groups == 1


def _is_depthwise(node: Node) -> bool:
    op = node.op
    if not isinstance(op, ops.Conv) or not isinstance(op.weight, Parameter):
        return False
    return op.groups > 1 and op.weight.shape[:2] == (op.groups, 1)


def _keeps_channels(node: Node) -> bool:
    """Whether it works on each channel alone, and gives finite values for a dead one."""
    match node.op:
        case ops.Activation(function):
            is_gate = function in ("sigmoid", "hard_sigmoid")
            return node.op.per_value and (node.op.keeps_zero or is_gate)
        case ops.Elementwise(operation):
            return operation != "div" and len({each.shape[0] for each in node.operands}) == 1
    return isinstance(node.op, ops.Pool | ops.AdaptivePool) or _is_depthwise(node)
