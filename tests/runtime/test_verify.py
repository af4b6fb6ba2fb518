"""`verify` catches a planted fault, and names its layer."""

from functools import cache

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from convspec.weights.initialise import random_weights
from tests.runtime.mutation import anonymous
from tests.support import errors_of, example, network

NET = example("efficientnet_b0", input="3x64x64")


def wrong_pad(model):
    conv = next(node for node in model.graph.node if node.op_type == "Conv")
    next(each for each in conv.attribute if each.name == "pads").ints[:] = [0, 0, 2, 2]


def wrong_weight(model, name="features.0.0.weight"):
    tensor = next(each for each in model.graph.initializer if each.name == name)
    array = numpy_helper.to_array(tensor).copy()
    array.flat[5] += 0.2
    tensor.CopyFrom(numpy_helper.from_array(array, name))


def planted(net, path, *changes, **weights):
    net.compile(path, **weights)
    model = onnx.load(path)
    for change in changes:
        change(model)
    onnx.save(model, path)
    return path


@cache
def deaf_weights():
    """Small kernels, as a default initialisation has: the output then ignores the early layers."""
    return {
        name: array * (0.3 if array.ndim == 4 else 1)
        for name, array in random_weights(NET.graph).items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("fault", [wrong_pad, wrong_weight])
@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize("deaf", [False, True])
def test_a_fault_in_the_first_layer(fault, foreign, deaf, tmp_path):
    weights = {"weights": deaf_weights()} if deaf else {"random_weights": True}
    path = planted(NET, tmp_path / "m.onnx", fault, *[anonymous] * foreign, **weights)
    (error,) = errors_of(NET.verify, onnx=path, **weights)
    assert (error.code, error.layer) == ("verify-failed", "features.0.0")


@pytest.mark.slow
@pytest.mark.parametrize("foreign", [False, True])
def test_a_fault_further_in(foreign, tmp_path):
    layer = "features.3.1.block.3.0"
    changes = [lambda model: wrong_weight(model, f"{layer}.weight"), *[anonymous] * foreign]
    path = planted(NET, tmp_path / "m.onnx", *changes, random_weights=True)
    assert errors_of(NET.verify, onnx=path, random_weights=True)[0].layer == layer


def test_a_sound_foreign_file_passes_even_when_its_output_is_deaf(tmp_path):
    weights = deaf_weights()
    path = planted(NET, tmp_path / "m.onnx", anonymous, weights=weights)
    assert NET.verify(weights, onnx=path).inner_tensors > 100


def test_an_export_without_normalisation_is_recognised(tmp_path):
    layers = [{"conv": {"channels": 2, "kernel": 3}}]
    net = network({"shape": [2, 6, 5], "mean": [0.5, 0.1], "std": [0.2, 0.3]}, *layers)
    weights = random_weights(net.graph)
    path = planted(network([2, 6, 5], *layers), tmp_path / "m.onnx", anonymous, weights=weights)
    assert "pass `--onnx-normalized`" in errors_of(net.verify, weights, onnx=path)[0].help
    assert net.verify(weights, onnx=path, onnx_normalized=True).differences["output"] < 1e-6


def test_a_network_that_amplifies_rounding_is_called_that():
    net = network([16], {"linear": {"repeat": 60, "features": 16, "activation": "tanh"}})
    weights = {name: 4 * array for name, array in random_weights(net.graph).items()}
    assert "amplifies rounding" in errors_of(net.verify, weights)[0].help


def test_a_model_that_is_right_only_at_one_size_or_for_small_values(tmp_path):
    shape = [2, "H=8", "W=8"]
    path = planted(
        network(shape, {"max_pool": {"kernel": 2, "ceil_mode": True}}), tmp_path / "m.onnx"
    )
    assert (
        "at H=9 and W=9" in errors_of(network(shape, {"max_pool": 2}).verify, onnx=path)[0].message
    )
    planted(network([2, 8, 8], "relu6"), path, anonymous)
    assert "relu6" in errors_of(network(shape, "relu").verify, onnx=path)[0].help
    assert "does not take" in str(network(shape, "relu6").verify(onnx=path))


def test_a_layer_may_be_named_output():
    assert network([4], {"tanh": {"name": "output"}}, "relu").verify().differences["output"] < 1e-6


def test_nan_never_passes(tmp_path):
    def poison(model):
        model.graph.initializer[0].CopyFrom(
            numpy_helper.from_array(np.full((2, 2), np.nan, np.float32), "0.weight")
        )

    net = network([2], {"linear": 2})
    path = planted(net, tmp_path / "m.onnx", poison, random_weights=True)
    assert errors_of(net.verify, random_weights=True, onnx=path)[0].layer == "0"
