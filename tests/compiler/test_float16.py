"""Weights in half precision, and those that have to stay in single."""

import numpy as np
import onnx
import pytest

import convspec
from convspec.backends.numpy import Interpreter
from convspec.weights.initialise import random_weights
from tests.support import network, relative_error

NOISE = np.random.default_rng(0).standard_normal((4, 8, 16, 16)).astype(np.float32)


def conv(channels=8, kernel=3, **options):
    return {"conv": {"channels": channels, "kernel": kernel, "bias": False, **options}}


def in_half(net, weights, x, path):
    """The error against the float64 reference, and the tensors that are stored in float16."""
    net.compile(path, weights=weights, precision="float16")
    expected = net.session(weights, backend="numpy", dtype="float64")(x)
    stored = onnx.load(path).graph.initializer
    halved = [each.name for each in stored if each.data_type == onnx.TensorProto.FLOAT16]
    return relative_error(convspec.open_model(path)(x), expected), halved


def fitted(net, x):
    """Random weights, but the norm `bn` has the statistics that it would have learnt from `x`."""
    weights = random_weights(net.graph)
    (norm,) = (node for node in net.graph.nodes if node.scope.path == "bn")
    seen = dict(Interpreter(net.graph, weights, np.float64).trace({"input": x}))
    values = seen[norm.inputs[0]].swapaxes(0, 1).reshape(norm.shape[0], -1)
    return weights | {"bn.running_mean": values.mean(1), "bn.running_var": values.var(1)}


def test_a_fixed_filter_stays_as_it_is_written(tmp_path):
    laplacian = [[0.1, 0.7, 0.1], [0.7, -3.2, 0.7], [0.1, 0.7, 0.1]]
    net = network([1, 16, 16], {"conv": {"weight": laplacian}})
    net.compile(tmp_path / "m.onnx", precision="float16")
    flat = convspec.open_model(tmp_path / "m.onnx")(np.full((1, 16, 16), 1000.0))
    assert np.abs(flat).max() < 1e-3


@pytest.mark.parametrize(("offset", "spread"), [(1000, 1), (1, 0.001)])
@pytest.mark.parametrize(
    "before",
    [
        [conv()],
        [conv(), conv(kernel=1)],
        [conv(), "abs"],
        [conv(), {"max_pool": 2}],
        [{"conv_transpose": {"channels": 4, "kernel": 1, "groups": 2}}],
        ["flatten", {"linear": 8}],
    ],
)
def test_an_offset_that_a_norm_removes(before, offset, spread, tmp_path):
    norm = {"batch_norm": {"name": "bn", "eps": 1e-12}}
    net = network(
        [8, 16, 16], *before, norm, "relu", "flatten", {"linear": {"name": "fc", "features": 64}}
    )
    x = offset + spread * NOISE
    error, halved = in_half(net, fitted(net, x), x, tmp_path / "m.onnx")
    assert error < 5e-3
    assert halved == ["fc.weight"]


def test_learned_filters_that_ignore_an_offset(tmp_path):
    net = network([8, 16, 16], conv(name="edges"), "relu", conv(name="next"))
    weights = random_weights(net.graph)
    weights["edges.weight"] -= weights["edges.weight"].mean((2, 3), keepdims=True)
    error, halved = in_half(net, weights, 1000 + NOISE, tmp_path / "m.onnx")
    assert error < 2e-3
    assert halved == ["next.weight"]


def test_a_channel_of_large_values_and_small_weights(tmp_path):
    net = network([8, 16, 16], conv(name="c"))
    weights, x = random_weights(net.graph), NOISE.copy()
    weights["c.weight"][:, 0] *= 1e-7
    x[:, 0] *= 1e7
    assert in_half(net, weights, x, tmp_path / "m.onnx")[0] < 2e-3


def test_a_fixed_filter_that_takes_in_a_scaling_is_not_rounded(tmp_path):
    blur = {"conv": {"weight": [[0.1, 0.2], [0.3, 0.4]]}}
    net = network([8, 16, 16], blur, {"affine": {"scale": 0.7}})
    error, halved = in_half(net, None, NOISE, tmp_path / "m.onnx")
    assert error < 1e-6 and not halved


def test_a_std_alone_removes_no_offset(tmp_path):
    net = network({"shape": [8, 16, 16], "std": 2}, {"avg_pool": 2}, conv(name="edges"))
    weights = random_weights(net.graph)
    weights["edges.weight"] -= weights["edges.weight"].mean((2, 3), keepdims=True)
    assert in_half(net, weights, 1000 + NOISE, tmp_path / "m.onnx")[0] < 2e-3


def test_a_constant_that_shares_a_rounded_weight(tmp_path):
    net = network(
        [3],
        {"linear": {"name": "fc", "features": 4, "bias": False}},
        {"constant": {"shape": [4, 3], "learn": True, "share": "fc"}},
        "flatten",
        {"concat": ["fc", "previous"]},
    )
    error, halved = in_half(
        net, random_weights(net.graph), NOISE[0, 0, :1, :3], tmp_path / "m.onnx"
    )
    assert error < 2e-3 and halved
