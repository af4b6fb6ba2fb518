"""A plan as an ONNX model."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from convspec.backends.onnx.model import Model, finish
from convspec.compiler.options import Options
from convspec.compiler.portable import emitter_for
from convspec.compiler.tuning.conversion import convert
from convspec.compiler.tuning.form import Form, Layout
from convspec.compiler.tuning.planner import Plan, Planner
from convspec.compiler.tuning.steps import operands_of
from convspec.graph import Graph, Node
from convspec.support.arrays import Weights


class Lowered(NamedTuple):
    """A step in a form."""

    kind: int
    name: str
    reads: Layout

    @classmethod
    def of(cls, kind: int, form: Form) -> "Lowered":
        return cls(kind, form.name, form.reads)


class Converted(NamedTuple):
    shape: tuple[int, ...]
    source: Layout
    target: Layout


class Built(NamedTuple):
    """`actions` lists what was done, and `causes` has the index of one for each node."""

    model: Model
    actions: list[Lowered | Converted]
    causes: list[Hashable]


def build(graph: Graph, planner: Planner, plan: Plan, weights: Weights, options: Options) -> Built:
    emit = emitter_for(graph, options)
    values: dict[Node, dict[Layout, Any]] = {}
    actions: list[Lowered | Converted] = []
    causes: list[Hashable] = []

    def did(action: Lowered | Converted) -> None:
        causes.extend([len(actions)] * (len(emit.nodes) - len(causes)))
        actions.append(action)

    def held(node: Node, layout: Layout) -> Any:
        if layout not in values[node]:
            source, value = next(iter(values[node].items()))
            values[node][layout] = convert(emit, value, node.shape, source, layout)
            did(Converted(node.shape, source, layout))
        return values[node][layout]

    for (_, step, kind, *_), form in plan:
        emit.layer = step.node.scope.path
        read = enumerate(operands_of(step))
        inputs = [held(node, form.layout_of(number)) for number, node in read]
        values[step.result] = {form.writes: form.apply(emit, step, inputs, weights)}
        did(Lowered.of(kind, form))
    for node in planner.outputs.values():
        emit.layer = node.scope.path
        held(node, None)
    plain = {node: each[None] for node, each in values.items() if None in each}
    model = finish(emit, graph, plain, planner.outputs)
    causes.extend([len(actions) - 1] * (len(emit.nodes) - len(causes)))
    return Built(model, actions, causes)
