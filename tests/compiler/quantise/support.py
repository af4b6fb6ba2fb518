"""The quantiser's stages, driven by hand."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from convspec.backends.numpy import Interpreter
from convspec.backends.onnx import saving
from convspec.compiler.passes import run_passes
from convspec.compiler.quantise.calibration import Calibration
from convspec.compiler.quantise.layers import layers_of
from convspec.compiler.quantise.lowering import lower_plan
from convspec.compiler.quantise.statistics import Observer
from convspec.compiler.quantise.stepper import Stepper
from convspec.compiler.quantise.sums import sums_in_pairs
from convspec.compiler.quantise.widening import widen_depthwise
from convspec.weights.initialise import random_inputs, random_weights


def conv(channels=16, kernel=3, **options):
    return {"conv": {"channels": channels, "kernel": kernel, "padding": "half"} | options}


def noise(net, count, seed=0):
    generator = np.random.default_rng(seed)
    return [random_inputs(net.graph, 1, generator) for _ in range(count)]


def calibrated(net, samples, weights=None, rewrite=widen_depthwise):
    graph, weights = run_passes(net.graph, weights or random_weights(net.graph))
    graph, weights = rewrite(sums_in_pairs(graph), weights)
    layers = layers_of(graph)
    observer = Observer(Stepper(graph, weights, layers), 1)
    observer.watch_closely(samples, False)
    return Calibration(graph, weights, layers, observer.statistics)


def stacked(samples):
    return {name: np.concatenate([each[name] for each in samples]) for name in samples[0]}


def error_on(net, samples, model, weights=None):
    """Against the NumPy reference, which reads the graph as it was written."""
    feeds = stacked(samples)
    (expected,) = Interpreter(net.graph, weights or random_weights(net.graph))(feeds).values()
    return rms_error(run(model, feeds)[0], expected)


def in_int8(calibration, keep=lambda layer: True, opset=18, reformed=False):
    """The model with every layer in int8 that can be, whatever harm that does."""
    plan = {layer for layer in calibration.layers if layer.kind != "float" and keep(layer)}
    return lower_plan(calibration, plan, opset, None, plan if reformed else set())[0]


def as_bytes(model):
    return b"".join(saving.pieces(model))


def run(model, feeds, fused=True):
    """Unfused, the model's nodes run one by one in float, and so nothing can saturate."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if not fused:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(as_bytes(model), options).run(None, feeds)


def kernels(model):
    """How many of each operator onnxruntime runs, once it has fused what it can."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.optimized_model_filepath = str(Path(folder, "fused.onnx"))
        onnxruntime.InferenceSession(as_bytes(model), options)
        return Counter(
            each.op_type for each in onnx.load(options.optimized_model_filepath).graph.node
        )


def rms_error(actual, expected):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    return np.sqrt(np.mean((actual - expected) ** 2) / max(np.mean(expected**2), 1e-12))
