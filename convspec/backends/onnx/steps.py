"""The graph as the steps that the tuner plans with."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

from convspec.backends.arrays import Filtering
from convspec.backends.onnx import lower
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.lower import StoredFilters as StoredFilters
from convspec.graph import Graph, Node, Parameter
from convspec.support.arrays import Weights


class Step(NamedTuple):
    """`inputs` are results of earlier steps.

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
        return self.stands_for or self.node

    @property
    def weights_key(self) -> Hashable:
        return self.node.weight, getattr(self.node.op, "bias", None)


class Program(NamedTuple):
    steps: list[Step]
    outputs: dict[str, Node]


def program(graph: Graph) -> Program:
    return Program([Step(node, node.inputs) for node in graph.live], graph.outputs)


def lower_step(step: Step, names: list[str], weights: Weights, emit: Emitter) -> str:
    op = step.node.op
    if step.derive and isinstance(op, Filtering):
        emit.layer = step.node.scope.path
        op = replace(op, weight=Parameter(emit.new_name("derived"), op.weight.shape, "kernel"))
        emit.once((op.weight, op.bias), lambda: stored_filters(step, weights, emit))
    return lower.lower_node(replace(step.node, op=op, inputs=step.inputs), names, weights, emit)


def stored_filters(step: Step, weights: Weights, emit: Emitter) -> StoredFilters:
    if step.derive:
        return step.derive(weights, emit)
    return lower.stored_filters(step.node, weights, emit)
