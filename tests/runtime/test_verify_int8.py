"""An int8 model is held to the error that it had when it was compiled."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from convspec.weights.initialise import random_weights
from tests.support import errors_of, example, network

CONV = {"conv": {"channels": 16, "kernel": 3, "activation": "relu"}}
NET = network([3, "H=12", "W=12"], CONV, CONV, {"conv": {"channels": 4, "kernel": 1}})
WEIGHTS = random_weights(NET.graph)
CALIBRATION, UNSEEN = np.random.default_rng(0).random((2, 32, 3, 12, 12), np.float32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("int8") / "m.onnx"
    NET.compile(path, weights=WEIGHTS, precision="int8", calibrate=CALIBRATION, tolerance=0.1)
    return path


def test_it_passes_and_says_how_far_off_it_is(model):
    result = NET.verify(WEIGHTS, onnx=model, data=UNSEEN)
    assert 1e-4 < result.differences["output"] < 0.1
    assert "quantised to int8" in str(result)
    assert "on 32 samples of the data" in str(result)


def test_other_weights(model):
    other = WEIGHTS | {"1.bias": WEIGHTS["1.bias"] + 0.01}
    assert "not from this spec" in errors_of(NET.verify, other, onnx=model)[0].message


def test_a_file_that_was_changed(model, tmp_path):
    proto = onnx.load(model)
    kernel = next(each for each in proto.graph.initializer if len(each.dims) == 4)
    flipped = numpy_helper.to_array(kernel)[::-1].copy()
    kernel.CopyFrom(numpy_helper.from_array(flipped, kernel.name))
    onnx.save(proto, tmp_path / "m.onnx")
    assert "has been changed" in errors_of(NET.verify, WEIGHTS, onnx=tmp_path / "m.onnx")[0].help


def test_data_unlike_the_calibration(model):
    (error,) = errors_of(NET.verify, WEIGHTS, onnx=model, data=255 * UNSEEN)
    assert "further off than its tolerance" in error.message


def test_a_pipeline():
    net = network([3, 12, 12], CONV, CONV, "global_avg_pool", "flatten", task="classes")
    result = net.verify(
        random_weights=True, precision="int8", calibrate=CALIBRATION, tolerance=1, pipeline=True
    )
    assert (result.is_quantised, "those of `run`" in str(result)) == (True, True)


def test_a_pipeline_whose_integer_kernels_round_otherwise_than_their_simulation():
    net = example("resnet18", vars={"classes": 4, "depths": [2, 1, 1, 1]}, input="3x48x48")
    samples = np.random.default_rng(0).random((9, 3, 48, 48), np.float32)
    result = net.verify(
        random_weights=True, precision="int8", calibrate=samples, tolerance=1, pipeline=True
    )
    assert "those of `run`" in str(result)
