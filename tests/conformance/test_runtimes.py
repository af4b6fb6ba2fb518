"""The zoo's portable models give the reference's results on other runtimes than onnxruntime."""

from functools import partial

import numpy as np
import openvino
import pytest

from convspec.backends.numpy import Interpreter
from convspec.weights.initialise import random_inputs, random_weights
from tests.compiler.test_compile import LIGHTER
from tests.conformance.runtimes import on_opencv, on_web
from tests.support import ZOO, example, network, relative_error


def on_openvino(model, feeds):
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return [compiled(feeds)]


RUNTIMES = {
    "web": on_web,
    "OpenVINO": on_openvino,
    "OpenCV 4": partial(on_opencv, 4),
    "OpenCV 5": partial(on_opencv, 5),
}
#: What docs/platforms.md says of OpenCV 4. It refuses these; it may not give a wrong result.
REFUSED_BY_OPENCV_4 = ("unet3d", "hifigan")
FIXED_FOR_OPENCV_4 = ("autoencoder", "detector", "detector_backbone", "text_cnn", "unet_valid")
LAYERS = {
    "causal": ([4, 32], {"conv": {"channels": 4, "kernel": 3, "dilation": 2, "padding": "causal"}}),
    "output_padding": (
        [8, 13, 13],
        {
            "conv_transpose": {"channels": 8, "kernel": 3, "stride": 2}
            | {"padding": 1, "output_padding": 1}
        },
    ),
    "padded_average": ([4, 9, 9], {"avg_pool": {"kernel": 3, "stride": 2, "padding": 1}}),
}


def fault_in(actual, expected):
    for name, wanted in expected.items():
        if actual[name].shape != wanted.shape:
            return f"{name} is {actual[name].shape}, not {wanted.shape}"
        if not (error := relative_error(actual[name], wanted)) < 1e-4:
            return f"{name} differs by {error:.1e}"
    return None


@pytest.mark.parametrize("name", [*ZOO, *LAYERS])
def test_every_runtime_agrees(name, tmp_path):
    options = LIGHTER.get(name, {})
    net = network(*LAYERS[name]) if name in LAYERS else example(name, **options)
    weights, models = random_weights(net.graph), dict.fromkeys(RUNTIMES, tmp_path / "m.onnx")
    net.compile(tmp_path / "m.onnx", weights=weights)
    if name in FIXED_FOR_OPENCV_4:
        shapes = {each: list(node.shape) for each, node in net.graph.inputs.items()}
        models["OpenCV 4"] = tmp_path / "fixed.onnx"
        fixed = example(name, **options | {"input": shapes})
        fixed.compile(models["OpenCV 4"], weights=weights, batch=2)
    feeds = random_inputs(net.graph, 2, np.random.default_rng(0))
    expected, faults = Interpreter(net.graph, weights)(feeds), {}
    for runtime, run in RUNTIMES.items():
        try:
            fault = fault_in(*run(models[runtime], feeds), expected)
        except RuntimeError as refusal:
            is_stated = runtime == "OpenCV 4" and name in REFUSED_BY_OPENCV_4
            fault = None if is_stated else str(refusal)[-500:]
        if fault:
            faults[runtime] = fault
    assert not faults
