"""The rewrites of `--target cpu`: exact in float, whole in int8, and kept only where they pay."""

from collections import defaultdict
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import convspec
from convspec.backends.numpy import Interpreter
from convspec.compiler.options import Options
from convspec.compiler.quantise import rewrites, winograd
from convspec.compiler.quantise.layers import layers_of
from convspec.compiler.tuning.search.racing import Racetrack
from convspec.weights.derived import DerivedWeights
from convspec.weights.initialise import random_weights
from tests.compiler.quantise.support import (
    calibrated,
    conv,
    error_on,
    in_int8,
    kernels,
    noise,
    rms_error,
    stacked,
)
from tests.compiler.tuning.support import ENLARGEMENTS, JOINS, decoder
from tests.support import network, relative_error

WINOGRAD, MERGED = "by Winograd's algorithm", "merged with the upsampling before"
RELU = {"activation": "relu"}


def saving(share):
    """Every layer is measured to save that share of the time."""
    return mock.patch.object(rewrites, "_saved_shares", return_value=defaultdict(lambda: share))


def fastest(graph, weights):
    with saving(1), mock.patch.object(rewrites.Cache, "read", return_value=None):
        return rewrites.faster_graphs(graph, weights, Options())[0]


@st.composite
def convolutions(draw):
    rank = draw(st.integers(1, 3))

    def per_axis(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank - 1, max_size=rank - 1))

    taps, before, after = (draw(st.integers(*each)) for each in [(3, 9), (0, 5), (0, 5)])
    size = 2 * draw(st.integers(1, 4)) + taps - 1 - before - after
    assume(size > 0)
    options = {
        "kernel": [taps, *per_axis(1, 3)],
        "stride": [1, *per_axis(1, 2)],
        "dilation": [1, *per_axis(1, 2)],
        "padding": [[before, after], *map(list, zip(per_axis(0, 2), per_axis(0, 1), strict=True))],
        "bias": draw(st.booleans()),
        "activation": draw(st.sampled_from([None, "relu"])),
    }
    return [3, size, *per_axis(5, 6)], options


@given(convolutions())
def test_winograd_gives_pytorchs_convolution(case):
    shape, options = case
    net = network(shape, conv(2, **options))
    weights, feeds = random_weights(net.graph), stacked(noise(net, 2))
    with mock.patch.object(winograd, "_LEAST_WEIGHTS", 0):
        graph, derived, layers = fastest(net.graph, weights)
    assert layers == {WINOGRAD: ["0"]}
    pads = np.ravel(options["padding"][::-1]).tolist()
    x = torch.nn.functional.pad(torch.from_numpy(feeds["input"]), pads)
    expected = getattr(torch.nn.functional, f"conv{len(shape) - 1}d")(
        x,
        *(torch.from_numpy(each) for each in weights.values()),
        stride=options["stride"],
        dilation=options["dilation"],
    )
    expected = expected.relu() if options["activation"] else expected
    assert relative_error(Interpreter(graph, derived)(feeds)["output"], expected) < 1e-5


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ([64, 7, 8], {}),
        ([64, "H=8", 8], {}),
        ([32, 8, 8], {}),
        ([64, 8, 8], {"stride": 2}),
        ([64, 8, 8], {"dilation": 2}),
        ([128, 8, 8], {"groups": 2}),
        ([64, 8, 8], {"padding_mode": "reflect"}),
        ([64, 8, 8], {"kernel": [1, 9]}),
    ],
)
def test_winograd_declines(shape, options):
    (layer,) = layers_of(network(shape, conv(**options)).graph)
    assert winograd.by_winograd(layer, DerivedWeights({})) is None


@pytest.mark.parametrize(
    ("sizes", "kernel"), [((20,), 9), ((8, 7), 3), ((8, 5), 5), ((4, 5, 3), 3)]
)
def test_winograd_stays_in_int8_and_channels_last(sizes, kernel):
    net = network([16, *sizes], conv(64, 1, **RELU), conv(16, kernel, **RELU), conv(16, 1))
    calibration = calibrated(net, samples := noise(net, 16), rewrite=lambda *x: fastest(*x)[:2])
    model = in_int8(calibration, reformed=True)
    found = kernels(model)
    assert found["QLinearConv"] == (11 if kernel == 3 else 9)
    assert (found["QuantizeLinear"], found["DequantizeLinear"], found["Transpose"]) == (1, 1, 2)
    assert error_on(net, samples, model) < 0.04


@pytest.mark.parametrize("enlargement", ENLARGEMENTS)
@pytest.mark.parametrize(
    ("join", "sizes"), [*zip(JOINS, [(5, 4), (6,), (3, 2, 4), (4, 5)], strict=True)]
)
def test_a_merged_upsampling_is_exact_in_float_and_close_in_int8(enlargement, join, sizes):
    factors = [2] * len(sizes)
    net = network([16, *sizes], *decoder(enlargement(factors), factors, join, conv(**RELU)))
    samples, weights = noise(net, 16), random_weights(net.graph)

    def merge(*given):
        graph, derived, layers = fastest(*given)
        assert MERGED in layers
        return graph, derived

    calibration = calibrated(net, samples, rewrite=merge)
    actual = Interpreter(calibration.graph, calibration.weights)(stacked(samples))["output"]
    assert (
        relative_error(actual, Interpreter(net.graph, weights)(stacked(samples))["output"]) < 1e-5
    )
    assert error_on(net, samples, in_int8(calibration, reformed=True)) < 0.04


@pytest.fixture
def decoding(tmp_path, monkeypatch):
    """Compiles a small decoder for this processor, where int8 always wins its race."""
    monkeypatch.setenv("CONVSPEC_CACHE", str(tmp_path))
    monkeypatch.setattr(Racetrack, "confirm", lambda *_: (1, 2))
    monkeypatch.setattr(Racetrack, "is_faster", lambda *_: False)
    for module in ("quantise.quantiser", "quantise.rewrites", "tuning.search.racing"):
        monkeypatch.setattr(
            f"convspec.compiler.{module}.timings", lambda engines, *_: [1e-3] * len(engines)
        )
    up = {"conv_transpose": {"channels": 64, "kernel": 2, "stride": 2}}
    layers = [conv(64, name="a", **RELU), up, conv(64, name="b", **RELU), conv(64, name="c")]
    net = network([64, 6, 6], *layers)
    options = {"precision": "int8", "target": "cpu", "threads": 1, "random_weights": True}

    def compile(tolerance):
        data = stacked(noise(net, 24))["input"]
        return net.compile(tmp_path / "m.onnx", calibrate=data, tolerance=tolerance, **options)

    return net, compile


def test_the_rewritten_model_is_reported_and_verified(decoding, tmp_path):
    net, compile = decoding
    with saving(0.1):
        compiled = compile(0.1)
    assert compiled.quantisation.rewritten == {MERGED: ["b"], WINOGRAD: ["a", "c"]}
    assert f"{WINOGRAD}: a and c" in str(compiled)
    x = stacked(noise(net, 8, seed=1))["input"]
    expected = net.session(random_weights=True)(x)
    assert rms_error(convspec.open_model(tmp_path / "m.onnx")(x), expected) < 0.05
    net.verify(onnx=tmp_path / "m.onnx", random_weights=True)
    with pytest.raises(convspec.SpecError):
        net.verify(onnx=tmp_path / "m.onnx", random_weights=True, seed=1)


def test_winograd_goes_before_any_layer_is_kept_in_float(decoding):
    _, compile = decoding
    with saving(0.1):
        distance = compile(1).quantisation.distance
        report = compile(0.95 * distance).quantisation
    assert (report.rewritten, report.int8_share) == ({MERGED: ["b"]}, 1)


@pytest.mark.parametrize(("share", "kept"), [(-0.01, set()), (0.01, {MERGED})])
def test_a_rewrite_has_to_pay(share, kept, decoding):
    net, _ = decoding
    with saving(share):
        (only,) = rewrites.faster_graphs(net.graph, random_weights(net.graph), Options())
    assert only.layers.keys() == kept


def test_the_saved_shares_add_up_to_the_change_in_time(decoding, monkeypatch):
    net, _ = decoding
    monkeypatch.setattr(rewrites, "timings", lambda *_: [4e-3, 3e-3])
    graph, weights, _ = fastest(net.graph, random_weights(net.graph))
    saved = rewrites._saved_shares(net.graph, graph, weights, Options(threads=1))
    assert np.isclose(sum(saved.values()), 0.25)
