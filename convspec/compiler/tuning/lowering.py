"""A plan as an ONNX model."""

from typing import Any, NamedTuple

from convspec.backends.onnx.model import Model, finish
from convspec.compiler.options import Options
from convspec.compiler.portable import emitter_for
from convspec.compiler.tuning.conversion import convert
from convspec.compiler.tuning.form import Form, Layout, Method, Request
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


Action = Computing | Converting


class Built(NamedTuple):
    """`actions` lists what the model does, and `causes` has the index of one for each ONNX node."""

    model: Model
    actions: list[Action]
    causes: list[int]


def build(planner: Planner, plan: Plan, options: Options) -> Built:
    graph = planner.graph
    emit = emitter_for(graph, options)
    #: Each tensor in every layout that it has been wanted in, starting with the one it was made in.
    tensors: dict[Node, dict[Layout, Any]] = {}
    actions: list[Action] = []
    causes: list[int] = []

    def record(action: Action) -> None:
        causes.extend([len(actions)] * (len(emit.nodes) - len(causes)))
        actions.append(action)

    def in_layout(node: Node, layout: Layout) -> Any:
        if layout not in tensors[node]:
            source, value = next(iter(tensors[node].items()))
            tensors[node][layout] = convert(emit, value, node.shape, source, layout)
            record(Converting(node.shape, source, layout))
        return tensors[node][layout]

    for site, form in plan:
        emit.layer = site.node.scope.path
        inputs = [in_layout(each, form.reads) for each in tensors_read(site.node)]
        result = form.apply(Request(emit, site.node, inputs, planner.weights))
        tensors[site.gives] = {form.writes: result}
        record(Computing.of(site.workload, form))
    for node in graph.outputs.values():
        emit.layer = node.scope.path
        in_layout(node, None)
    plain = {node: each[None] for node, each in tensors.items() if None in each}
    model = finish(emit, graph, plain, graph.outputs)
    causes.extend([len(actions) - 1] * (len(emit.nodes) - len(causes)))
    return Built(model, actions, causes)
