"""A graph and its weights as an ONNX model that suits any runtime."""

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.lower import lower
from convspec.backends.onnx.model import Model, finish
from convspec.backends.onnx.steps import program
from convspec.compiler.options import Options
from convspec.graph import Graph
from convspec.support.arrays import Weights


def portable_model(graph: Graph, weights: Weights, options: Options) -> Model:
    steps, emit = program(graph), emitter_for(graph, options)
    return finish(emit, graph, lower(steps, weights, emit), steps.outputs)


def emitter_for(graph: Graph, options: Options) -> Emitter:
    reserved = [*graph.inputs, *graph.outputs]
    return Emitter(options.opset, options.precision, reserved, options.batch)
