"""A graph and its weights as a plain ONNX model, tuned to no runtime."""

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.lower import lower
from convspec.backends.onnx.model import Model, finish
from convspec.compiler.options import Options
from convspec.graph import Graph
from convspec.support.arrays import Weights


def portable_model(graph: Graph, weights: Weights, options: Options) -> Model:
    emit = emitter_for(graph, options)
    return finish(emit, graph, lower(graph, weights, emit), graph.outputs)


def emitter_for(graph: Graph, options: Options) -> Emitter:
    reserved = [*graph.inputs, *graph.outputs]
    return Emitter(options.opset, reserved, options.batch)
