"""What onnxruntime makes of the model: integer kernels, with nothing in float between them."""

import numpy as np
import pytest

import convspec
from convspec.compiler.quantise.forms import other_form
from tests.compiler.quantise.support import (
    calibrated,
    conv,
    error_on,
    in_int8,
    kernels,
    noise,
    run,
    stacked,
)
from tests.support import network

RELU = {"activation": "relu"}
EXCITE = [
    "global_avg_pool",
    conv(8, 1, **RELU),
    conv(16, 1, activation="sigmoid"),
    {"mul": "input"},
]
DEPTHWISE = {"conv": {"kernel": 3, "padding": "same", "groups": "depthwise"}}
BLOCKS = {
    "residual": [{"sequence": [conv(**RELU), conv(), {"add": "input"}, "relu"]}],
    "long_sum": [
        {"sequence": [conv(name="a"), conv(name="b"), conv(), {"add": ["input", "a", "b", 2]}]},
        "relu",
    ],
    "relu6": [conv(activation="relu6"), DEPTHWISE, "relu6"],
    "silu": ["silu"],
    "hard_swish": ["hard_swish"],
    "leaky_relu": ["leaky_relu"],
    "dense": [
        {"sequence": ["batch_norm", "relu", conv(), {"concat": "input"}]},
        "batch_norm",
        "relu",
    ],
    "pools": [{"max_pool": 2}, {"avg_pool": 2}],
    "global_max_pool": ["global_max_pool"],
    "split": [{"sequence": [{"slice": [0, 8]}, conv(8), {"concat": "input"}]}],
    "upsample": [{"upsample": 2}],
}


def sandwich(*layers, shape=(16, 8, 8)):
    net = network([*shape], conv(), *layers, conv())
    return net, noise(net, 12)


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_stays_in_int8_and_channels_last(block):
    net, samples = sandwich(*BLOCKS[block])
    model = in_int8(calibrated(net, samples))
    found = kernels(model)
    assert (found["QuantizeLinear"], found["DequantizeLinear"], found["Transpose"]) == (1, 1, 2)
    assert found["QLinearConv"] >= 2 and not found["Conv"]
    assert error_on(net, samples, model) < 0.04


def test_squeeze_and_excite_converts_only_its_gate():
    net, samples = sandwich("relu", {"sequence": EXCITE})
    model = in_int8(calibrated(net, samples))
    found = kernels(model)
    assert (found["QLinearMul"], found["QuantizeLinear"], found["Transpose"]) == (1, 2, 2)
    assert error_on(net, samples, model) < 0.04


@pytest.mark.parametrize(("kernel", "padding"), [(2, 0), (4, 1)])
@pytest.mark.parametrize("sizes", [(8,), (6, 6), (4, 4, 4)])
def test_a_transposed_convolution_is_int8_with_one_shuffle(kernel, padding, sizes):
    up = {"channels": 16, "kernel": kernel, "stride": 2, "padding": padding} | RELU
    net, samples = sandwich({"conv_transpose": up}, shape=(16, *sizes))
    found = kernels(in_int8(calibrated(net, samples)))
    assert (found["QLinearConv"], found["QuantizeLinear"], found["DequantizeLinear"]) == (3, 1, 1)
    assert found["Transpose"] == 2 + (len(sizes) > 1)


def test_a_float_layer_between_int8_ones_stays_in_float():
    net, samples = sandwich(conv(name="kept"))
    found = kernels(in_int8(calibrated(net, samples), lambda layer: layer.name != "kept"))
    assert (found["QLinearConv"], found["Conv"]) == (2, 1)


def test_a_gelu_between_int8_layers_is_one_kernel():
    found = kernels(in_int8(calibrated(*sandwich("gelu"))))
    assert (found["Gelu"], found["Erf"]) == (1, 0)


def test_operands_of_a_concat_share_a_scale_and_so_are_copied():
    net, samples = sandwich(
        "relu", {"sequence": [conv(), {"affine": {"scale": 9}}, "relu", {"concat": "input"}]}
    )
    calibration = calibrated(net, samples)
    (join,) = (each for each in calibration.layers if len(each.operands) == 2)
    assert len({calibration.grids[each][:2] for each in (join.result, *join.operands)}) == 1


def test_depthwise_layers_are_widened_to_sixteens():
    net, samples = sandwich(conv(72, 1, activation="hard_swish"), DEPTHWISE, "relu")
    calibration = calibrated(net, samples)
    assert [each.result.shape[0] for each in calibration.layers] == [16, 80, 80, 80, 16]
    assert error_on(net, samples, in_int8(calibration)) < 0.04


def test_pixels_are_read_exactly_and_the_mean_stays_out_of_the_padding():
    pixels = {"shape": [3, 4, 4], "mean": [0.2, 0.5, 0.8], "std": [0.2, 0.25, 0.3]}
    net = convspec.load({"input": pixels, "layers": [conv()]})
    generator = np.random.default_rng(0)
    samples = [
        {"input": generator.integers(0, 200, (1, 3, 4, 4)) / np.float32(255)} for _ in range(40)
    ]
    samples = [{"input": each["input"].astype(np.float32)} for each in samples]
    calibration = calibrated(net, samples)
    assert np.allclose(calibration.grids[calibration.graph.inputs["input"]].steps, 1 / 255)
    model = in_int8(calibration)
    assert not kernels(model)["Sub"]
    assert error_on(net, samples, model) < 0.02


@pytest.mark.parametrize(
    ("shape", "scale"), [((16, 5), 4), ((16, 3, 5), [1, 2]), ((16, 2, 3, 4), 2)]
)
def test_a_nearest_upsampling_by_rows_gives_the_very_same_numbers(shape, scale):
    net, samples = sandwich({"upsample": scale}, shape=shape)
    calibration = calibrated(net, samples)
    plain, reformed = (in_int8(calibration, reformed=each) for each in (False, True))
    found = kernels(reformed)
    assert (found["Resize"], found["QuantizeLinear"], found["Transpose"]) == (0, 1, 2)
    assert np.array_equal(*(run(each, stacked(samples))[0] for each in (plain, reformed)))


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ([3, 12, 12], {"kernel": 7, "stride": 2}),
        ([1, 9, 12], {"kernel": [3, 11], "stride": [1, 4], "padding": [0, 2]}),
        ([3, 8, 8], {"kernel": 3, "stride": 2, "padding": "same_upper"}),
        ([1, 5, 6, 7], {"kernel": 3}),
        (
            [6, 7, 6, 5],
            {"kernel": [3, 5, 3], "stride": [2, 2, 1], "dilation": [2, 1, 2], "groups": 2},
        ),
    ],
)
def test_another_form_gives_the_very_same_numbers(shape, options):
    net = network(shape, conv(**RELU | options), conv())
    calibration = calibrated(net, samples := noise(net, 8))
    first = calibration.layers[0]
    assert other_form(first, calibration.rounded(first)[0])
    plain, reformed = (in_int8(calibration, reformed=each) for each in (False, True))
    found = kernels(reformed)
    assert (found["QLinearConv"], found["QuantizeLinear"], found["DequantizeLinear"]) == (2, 1, 1)
    assert np.array_equal(*(run(each, stacked(samples))[0] for each in (plain, reformed)))
