"""A plan as an ONNX model."""

from typing import Any, NamedTuple

from convspec.backends.onnx.model import Model, finish
from convspec.compiler.options import Options
from convspec.compiler.portable import emitter_for
from convspec.compiler.tuning.conversion import convert
from convspec.compiler.tuning.form import Form, Layout, Method, NodeToLower
from convspec.compiler.tuning.geometry import tensors_read
from convspec.compiler.tuning.search.planner import Plan, Planner
from convspec.graph import Node


class Computing(NamedTuple):
    """A workload done in one of its forms."""

    workload: int
    method: Method
    reads: Layout

    @classmethod
    def of(cls, workload: int, form: Form) -> "Computing":
        return cls(workload, form.method, form.reads)


class Converting(NamedTuple):
    """A tensor's change of layout."""

    shape: tuple[int, ...]
    source: Layout
    target: Layout


Activity = Computing | Converting


class Built(NamedTuple):
    """`causes` has, for each ONNX node, the index of the activity that it is part of."""

    model: Model
    activities: list[Activity]
    causes: list[int]


def build(planner: Planner, plan: Plan, options: Options) -> Built:
    graph = planner.graph
    emit = emitter_for(graph, options)
    #: Each tensor in every layout that it has been wanted in, starting with the one it was made in.
    tensors: dict[Node, dict[Layout, Any]] = {}
    activities: list[Activity] = []
    causes: list[int] = []

    def record(activity: Activity) -> None:
        causes.extend([len(activities)] * (len(emit.nodes) - len(causes)))
        activities.append(activity)

    def in_layout(node: Node, layout: Layout) -> Any:
        if layout not in tensors[node]:
            source, value = next(iter(tensors[node].items()))
            tensors[node][layout] = convert(emit, value, node.shape, source, layout)
            record(Converting(node.shape, source, layout))
        return tensors[node][layout]

    for slot, form in plan:
        emit.layer = slot.node.scope.path
        inputs = [in_layout(each, form.reads) for each in tensors_read(slot.node)]
        result = form.apply(NodeToLower(emit, slot.node, inputs, planner.weights))
        tensors[slot.gives] = {form.writes: result}
        record(Computing.of(slot.workload, form))
    for node in graph.outputs.values():
        emit.layer = node.scope.path
        in_layout(node, None)
    plain = {node: each[None] for node, each in tensors.items() if None in each}
    model = finish(emit, graph, plain, graph.outputs)
    causes.extend([len(activities) - 1] * (len(emit.nodes) - len(causes)))
    return Built(model, activities, causes)
