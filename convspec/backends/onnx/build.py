"""A graph and its weights as a portable ONNX model."""

from collections.abc import Mapping
from typing import NamedTuple

from convspec.backends.onnx.emitter import DEFAULT_OPSET, Emitter
from convspec.backends.onnx.lower import lower
from convspec.backends.onnx.model import Model, finish
from convspec.backends.onnx.steps import program
from convspec.graph import Graph
from convspec.support.arrays import Weights


class Settings(NamedTuple):
    """With no `batch` that axis is dynamic. `half` stores the weights in float16."""

    batch: int | None = None
    opset: int = DEFAULT_OPSET
    half: bool = False
    metadata: Mapping[str, str] = {}

    def emitter(self, graph: Graph) -> Emitter:
        return Emitter(self.opset, self.half, [*graph.inputs, *graph.outputs], self.batch)


def portable_model(graph: Graph, weights: Weights, settings: Settings) -> Model:
    steps, emit = program(graph), settings.emitter(graph)
    return finish(
        emit, graph, lower(steps, weights, emit), steps.outputs, settings.batch, settings.metadata
    )
