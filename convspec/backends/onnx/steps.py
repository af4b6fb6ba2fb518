"""The graph as it runs at inference: dropout gone, and batch norm folded into the layer before."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from convspec.backends.arrays import array_of, scaled_filters
from convspec.backends.onnx.emitter import Emitter
from convspec.graph import Graph, Node, Parameter, ops
from convspec.support.arrays import Array, Weights

Weighted = ops.Conv | ops.ConvTranspose | ops.Linear
Scaling = ops.BatchNorm | ops.ChannelScale | ops.Affine
#: The names of a weight and a bias in the model.
StoredFilters = tuple[str, str | None]


class Step(NamedTuple):
    """An op, and the per-channel scalings folded into it. `inputs` are results of earlier steps.

    A step that a rewrite made up can `derive` its filters from those of other steps, and can give
    the tensor that it `stands_for` in their place.
    """

    node: Node
    inputs: tuple[Node, ...]
    folded: tuple[Node, ...] = ()
    derive: Callable[[Weights, Emitter], StoredFilters] | None = None
    stands_for: Node | None = None

    @property
    def result(self) -> Node:
        return self.stands_for or (self.folded[-1] if self.folded else self.node)

    @property
    def weights_key(self) -> Hashable:
        """Equal for steps whose filters are equal, so that shared weights are stored once."""
        op = self.node.op
        return (
            self.node.weight,
            getattr(op, "bias", None),
            # Which filters a channel's scale falls on depends on the op and its groups.
            (type(op), getattr(op, "groups", 1)) if self.folded else None,
            *(tuple(vars(each.op).values()) for each in self.folded),
        )


class Program(NamedTuple):
    steps: list[Step]
    outputs: dict[str, Node]


def program(graph: Graph) -> Program:
    outputs = set(graph.outputs.values())
    folding = {
        node: Step(node, (), _scalings(graph, node, outputs))
        for node in graph.live
        if isinstance(node.op, Weighted)
    }
    keys: dict[object, set[Hashable]] = {}
    for node, step in folding.items():
        keys.setdefault(node.weight, set()).add(step.weights_key)
    steps: list[Step] = []
    stands_for: dict[Node, Node] = {}
    for node in graph.live:
        if node in stands_for:
            continue
        if node.op.passes_through:
            stands_for[node] = stands_for[node.inputs[0]]
            continue
        weight = node.weight
        # Folding different norms into one shared weight would store it several times.
        folds = node in folding and (len(keys[weight]) == 1 or not isinstance(weight, Parameter))
        step = Step(
            node,
            tuple(stands_for[each] for each in node.inputs),
            folding[node].folded if folds else (),
        )
        stands_for |= dict.fromkeys((node, *step.folded), step.result)
        steps.append(step)
    return Program(steps, {name: stands_for[node] for name, node in graph.outputs.items()})


def _scalings(graph: Graph, node: Node, outputs: set[Node]) -> tuple[Node, ...]:
    """The scalings that follow a node, as long as nothing else reads what lies between."""
    chain = []
    while (
        node not in outputs
        and len(readers := graph.readers[node]) == 1
        and isinstance(readers[0].op, Scaling)
    ):
        chain.append(node := readers[0])
    return tuple(chain)


def scale_and_shift(op: ops.Op, weights: Weights) -> tuple[Array, Array]:
    """A scaling op as x * scale + shift, in float64."""

    def values(parameter: Parameter | None, default: float = 0) -> Array:
        return np.array(weights[parameter.name] if parameter else [default], np.float64)

    assert isinstance(op, Scaling)
    if isinstance(op, ops.Affine):
        return np.array(op.scale), np.array(op.shift)
    if isinstance(op, ops.ChannelScale):
        return values(op.weight), values(None)
    scale = values(op.weight, 1) / np.sqrt(values(op.variance) + op.eps)
    return scale, values(op.bias) - values(op.mean) * scale


def filters(step: Step, weights: Weights) -> tuple[Array, Array | None]:
    """The weight and bias of a step, with its scalings folded in."""
    op = step.node.op
    assert isinstance(op, Weighted)
    weight, bias = array_of(op.weight, weights), weights[op.bias.name] if op.bias else None
    if not step.folded:
        return weight, bias
    channels = step.node.shape[0]
    scale, shift = np.ones(channels), np.zeros(channels) + (0 if bias is None else bias)
    for node in step.folded:
        factor, offset = scale_and_shift(node.op, weights)
        scale, shift = scale * factor, shift * factor + offset
    transposed_groups = op.groups if isinstance(op, ops.ConvTranspose) else None
    return scaled_filters(weight, scale.astype(np.float32), transposed_groups), shift.astype(
        np.float32
    )
