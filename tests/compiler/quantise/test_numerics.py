"""Ranges and rounding, on the tensors and weights that make them hard."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from convspec.compiler.quantise import rounding
from convspec.weights.initialise import random_weights
from tests.compiler.quantise.support import calibrated, conv, error_on, in_int8, noise
from tests.support import network

FEW = settings(max_examples=settings.default.max_examples // 16, phases=[Phase.generate])
SEEDS = st.integers(0, 2**32)


def two_layers(activation="relu", shape=(4, 12, 12)):
    net = network([*shape], conv(name="a", activation=activation), conv(name="b"))
    return net, {name: array.copy() for name, array in random_weights(net.graph).items()}


def held_out_error(net, weights, samples=None):
    samples = samples or noise(net, 40)
    return error_on(net, samples[:8], in_int8(calibrated(net, samples[8:], weights)), weights)


@FEW
@given(SEEDS, st.sampled_from(["relu", "leaky_relu", "identity"]))
def test_channels_of_wildly_different_sizes_each_keep_their_precision(seed, activation):
    net, weights = two_layers(activation)
    sizes = (10 ** np.random.default_rng(seed).uniform(-3, 3, 16)).astype(np.float32)
    weights["a.weight"] *= sizes[:, None, None, None]
    weights["a.bias"] *= sizes
    weights["b.weight"] /= sizes[:, None, None]
    assert held_out_error(net, weights) < 0.03


@FEW
@given(SEEDS, st.sampled_from(["relu", "relu6", "silu", "hard_swish"]))
def test_dead_and_constant_channels(seed, activation):
    net, weights = two_layers(activation)
    generator = np.random.default_rng(seed)
    flat = generator.random(16) < generator.choice([0.3, 1])
    weights["a.weight"][flat] *= generator.choice([0, 1e-30, 1e-9])
    weights["a.bias"][flat] = generator.choice([0, -50, 1e-20, 2], flat.sum())
    weights["b.weight"][generator.random(16) < 0.3] = 0
    assert held_out_error(net, weights) < 0.03


@pytest.mark.parametrize("value", [0, 3])
def test_a_tensor_that_is_constant_throughout(value):
    net, weights = two_layers()
    weights["a.weight"][:], weights["a.bias"][:] = 0, value
    assert held_out_error(net, weights) < 0.01


@FEW
@given(SEEDS)
def test_a_few_outlying_weights(seed):
    net, weights = two_layers()
    for name in ("a.weight", "b.weight"):
        weights[name].flat[np.random.default_rng(seed).integers(0, weights[name].size, 4)] *= 200
    assert held_out_error(net, weights) < 0.04


@pytest.mark.parametrize("spike", [30, 1e4])
def test_one_outlying_value_does_not_take_the_range(spike):
    net, weights = two_layers(shape=(4, 32, 32))
    samples = noise(net, 40)
    samples[-1]["input"][0, 0, 5, 5] = spike
    assert held_out_error(net, weights, samples) < 0.04


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_the_units_of_the_input_do_not_matter(scale):
    net, weights = two_layers()
    weights["a.weight"] /= scale
    samples = [{"input": each["input"] * np.float32(scale)} for each in noise(net, 40)]
    assert held_out_error(net, weights, samples) < 0.03


def test_relu6_holds_for_inputs_far_beyond_the_samples():
    net = network([4, 8, 8], conv(name="a", activation="relu6"))
    weights = {name: 5 * array for name, array in random_weights(net.graph).items()}
    calibration = calibrated(net, noise(net, 8), weights)
    assert np.allclose(255 * calibration.grids[calibration.layers[0].result].steps, 6)


@FEW
@given(SEEDS, st.sampled_from([(16, 1), (6, 1), (5, 1), (12, 4), (8, 2), (1, 1)]))
def test_no_two_products_can_pass_16_bits(seed, layout):
    channels, groups = layout
    net = network(
        [8, 6, 6], conv(channels), conv(name="b", groups=groups), "flatten", {"linear": 4}
    )
    weights = {name: np.abs(each) for name, each in random_weights(net.graph, seed).items()}
    calibration = calibrated(net, noise(net, 8), weights)
    for layer in (each for each in calibration.layers if each.kind == "filter"):
        weight = calibration.rounded(layer)[1].weight.astype(int)
        # As a matrix product holds them: by tap, and then by channel.
        row = np.moveaxis(weight, 1, -1).reshape(len(weight), -1)
        pairs = row[:, : row.shape[1] // 2 * 2].reshape(len(row), -1, 2)
        assert 255 * np.maximum(pairs, 0).sum(2).max() < 2**15
        assert 255 * np.minimum(pairs, 0).sum(2).min() >= -(2**15)
        assert np.abs(row).max() >= 60


def test_weights_make_up_for_each_other_where_inputs_are_correlated():
    net = network([8, 16, 16], conv(name="a", padding="valid"))
    (weight, _), smooth = random_weights(net.graph).values(), []
    for each in noise(net, 16):
        summed = each["input"].cumsum(1).cumsum(2).cumsum(3)
        smooth.append({"input": summed / np.float32(20)})

    def error():
        calibration = calibrated(net, smooth)
        rounded = calibration.rounded(calibration.layers[0])[1]
        steps = calibration.grids[calibration.graph.inputs["input"]].steps
        errors = rounded.weight * rounded.units[:, None, None, None] / steps[:, None, None] - weight
        inputs = np.concatenate([each["input"] for each in smooth])
        windows = np.lib.stride_tricks.sliding_window_view(inputs, (3, 3), (2, 3))
        return np.einsum("nchwij,ocij->nohw", windows, errors).std((0, 2, 3)).mean()

    def uncorrelated(covariance):
        return rounding._Factor(np.eye(covariance.shape[1]) + 0 * covariance, covariance[:, 0] * 0)

    with mock.patch.object(rounding, "_factor", uncorrelated):
        nearest = error()
    assert error() < nearest / 2
