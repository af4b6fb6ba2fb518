"""A large convolution that gives one position, as the linear layer that it is.

onnxruntime shares an int8 convolution out by positions, so this one would run on a single core.
"""

from math import prod

from convspec.graph import Graph, Node, Parameter, ops
from convspec.graph.rebuilding import new_node, substitute
from convspec.support.arrays import Weights
from convspec.weights.derived import DerivedWeights

_LEAST_WEIGHTS = 2**20


def whole_maps_as_linear(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    derived = DerivedWeights(weights)

    def linear(node: Node, weight: Parameter, bias: Parameter | None) -> Node:
        shape = (weight.shape[0], prod(weight.shape[1:]))
        matrix = derived.add(
            weight.name, shape, weight.role, lambda: weights[weight.name].reshape(shape), weight
        )
        flat = new_node(ops.Flatten(), node.inputs, node.scope)
        product = new_node(ops.Linear(matrix, bias), [flat], node.scope)
        return new_node(ops.Reshape(node.shape), [product], node.scope)

    replacements = {
        node: linear(node, op.weight, op.bias)
        for node in graph.live
        if isinstance(op := node.op, ops.Conv)
        and isinstance(op.weight, Parameter)
        and op.weight.size >= _LEAST_WEIGHTS
        and op.weight.shape[1:] == node.inputs[0].shape
        and not node.inputs[0].dynamic
        and not any(window.same_upper or any(window.padding) for window in op.windows)
    }
    return substitute(graph, replacements), derived
