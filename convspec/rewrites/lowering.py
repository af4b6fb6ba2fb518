"""A plan as an ONNX model."""

from collections.abc import Hashable
from typing import NamedTuple

from convspec.backends.arrays import Weights
from convspec.backends.onnx.build import Settings
from convspec.backends.onnx.lower import lower_step
from convspec.backends.onnx.model import Model, finish
from convspec.graph import Graph, Node
from convspec.rewrites.conversion import convert
from convspec.rewrites.form import Form, Layout
from convspec.rewrites.phases.parts import Grid
from convspec.rewrites.planner import Plan, Planner, is_fixed, operands_of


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


def build(
    graph: Graph, planner: Planner, plan: Plan, weights: Weights, settings: Settings
) -> Built:
    emit = settings.emitter(graph)
    values: dict[Node, dict[Layout, str | Grid]] = {}
    actions: list[Lowered | Converted] = []
    causes: list[Hashable] = []

    def did(action: Lowered | Converted) -> None:
        causes.extend([len(actions)] * (len(emit.nodes) - len(causes)))
        actions.append(action)

    def held(node: Node, layout: Layout) -> str | Grid:
        if layout not in values[node]:
            source, value = next(iter(values[node].items()))
            values[node][layout] = convert(emit, value, node.shape, source, layout)
            did(Converted(node.shape, source, layout))
        return values[node][layout]

    def operand(node: Node, layout: Layout) -> str | Grid:
        """A form that reads a plain image takes it as one phase."""
        return held(node, layout) if layout else Grid.image(str(held(node, None)))

    for step, kind, form in zip(planner.program.steps, planner.kinds, plan, strict=True):
        emit.layer, operands = step.node.scope.path, operands_of(step)
        result: str | Grid
        if form.lower:
            made = form.lower(emit, step, [operand(node, form.reads) for node in operands], weights)
            result = made if form.writes else made.names[0, 0]
        else:
            # A `like` input whose size is known is never read.
            read = operands if is_fixed(step) else step.inputs
            names = [str(held(node, None)) for node in read]
            result = lower_step(step, names + [""] * (len(step.inputs) - len(read)), weights, emit)
        values[step.result] = {form.writes: result}
        did(Lowered.of(kind, form))
    for node in planner.program.outputs.values():
        emit.layer = node.scope.path
        held(node, None)
    names_now = {node: each[None] for node, each in values.items() if None in each}
    plain = {node: name for node, name in names_now.items() if isinstance(name, str)}
    model = finish(emit, graph, plain, planner.program.outputs, settings.batch, settings.metadata)
    causes.extend([len(actions) - 1] * (len(emit.nodes) - len(causes)))
    return Built(model, actions, causes)
