"""`compile --precision int8`, as a user meets it."""

import json
from unittest import mock

import numpy as np
import onnx
import openvino
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import convspec
from convspec.compiler.quantise import samples as sampling
from convspec.compiler.quantise.report import Quantisation
from convspec.compiler.tuning.search.racing import Racetrack
from convspec.weights.initialise import random_weights
from tests.compiler.quantise.support import conv, rms_error
from tests.support import EXAMPLES, errors_of, example, network

DIGITS = (load_digits().images[:, None] / 16).astype(np.float32)
SPEC = EXAMPLES / "digits.yaml"


def noise(count, *shape, seed=0):
    return np.random.default_rng(seed).standard_normal((count, *shape), np.float32)


def compiled(net, path, data, **options):
    return net.compile(path, precision="int8", calibrate=data, threads=1, **options)


@pytest.fixture(autouse=True)
def no_waiting_for_timings():
    with mock.patch("convspec.compiler.quantise.quantiser.timings", return_value=[1e-3, 2e-3]):
        yield


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for number, digit in enumerate(DIGITS[:30]):
        Image.fromarray(np.rint(255 * digit[0]).astype(np.uint8)).save(folder / f"{number}.png")
    return folder


def test_a_trained_classifier_keeps_its_answers_on_unseen_digits(tmp_path):
    net = example("digits")
    report = compiled(net, tmp_path / "m.onnx", DIGITS[:100]).quantisation
    assert (report.samples, report.held_out, report.int8_share) == (100, 33, 1)
    assert 0 < report.distance <= report.tolerance == 0.02
    actual, expected = (
        convspec.open_model(tmp_path / "m.onnx")(DIGITS[100:]),
        net.session()(DIGITS[100:]),
    )
    assert np.mean(actual.argmax(1) == expected.argmax(1)) > 0.995
    assert rms_error(actual, expected) < 0.02
    assert (tmp_path / "m.onnx").stat().st_size < 0.4 * report.float_size


def test_every_command_takes_the_result(convspec_cli, photos):
    (photos / "notes.txt").write_text("not a photo")
    flags = ("--precision", "int8", "--calibrate", photos)
    status, out, _ = convspec_cli("compile", SPEC, "-o", "m.onnx", *flags)
    assert status == 0
    for part in ("passed over 1 file", "distance", "agreement 100.0%", "kept in float", "2.00×"):
        assert part in out
    assert convspec.open_model("m.onnx").predict(photos / "3.png").class_index == 3
    compared = convspec_cli("eval", "m.onnx", photos, "--against", SPEC, "--json")
    assert json.loads(compared.out)["agreement"] == 1
    assert convspec_cli("compile", SPEC, "-o", "whole.onnx", "--pipeline", *flags).status == 0
    assert convspec.open_model("whole.onnx").predict(photos / "3.png").class_index == 3


def test_the_same_samples_in_any_order_give_the_same_bytes(tmp_path):
    net = example("digits")
    compiled(net, tmp_path / "a.onnx", DIGITS[:24])
    net.compile(tmp_path / "b.onnx", precision="int8", calibrate=DIGITS[:24][::-1], threads=2)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def fragile():
    """`offset` buries the signal under a constant, which `restore` takes off again."""
    layers = [conv(name=name, kernel=1) for name in ("offset", "restore")]
    net = network([16, 12, 12], conv(name="first"), "relu", *layers, "relu", conv(name="last"))
    weights = dict(random_weights(net.graph))
    weights["offset.bias"] = np.full(16, 300, np.float32)
    weights["restore.bias"] = -300 * weights["restore.weight"].sum((1, 2, 3))
    return net, weights


def test_the_layers_that_do_the_harm_stay_in_float(tmp_path):
    (net, weights), data, unseen = fragile(), noise(24, 16, 12, 12), noise(8, 16, 12, 12, seed=1)
    errors = {}
    for tolerance in (1, 0.05):
        path = tmp_path / f"{tolerance}.onnx"
        report = compiled(net, path, data, weights=weights, tolerance=tolerance).quantisation
        errors[tuple(report.float_layers)] = rms_error(
            convspec.open_model(path)(unseen), net.session(weights)(unseen)
        )
    assert errors[()] > 0.2
    assert errors["offset", "restore"] < 0.05


def test_a_model_that_misses_the_tolerance_is_not_written(tmp_path):
    before = example("digits").compile(path := tmp_path / "m.onnx").files[0].read_bytes()
    (problem,) = errors_of(compiled, example("digits"), path, DIGITS[:12], tolerance=1e-12)
    assert problem.code == "cannot-quantise"
    assert "closest" in problem.message
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, "needs samples"),
        ([], "and got 0"),
        (DIGITS[:3], "and got 3"),
        (DIGITS[:1].repeat(20, 0), "all alike"),
        (DIGITS[:1] + 1e-4 * noise(20, 1, 8, 8), "all alike"),
        (np.zeros((20, 1, 8, 8), np.float32), "all alike"),
        (DIGITS[:4].repeat(5, 0), "only 4 different"),
        (np.concatenate([DIGITS[:20], np.nan * DIGITS[:1]]), "NaN"),
    ],
)
def test_samples_that_cannot_calibrate(data, words, tmp_path):
    (problem,) = errors_of(compiled, example("digits"), tmp_path / "m.onnx", data)
    assert words in problem.message
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--calibrate", "photos"], "only for int8"),
        (["--precision", "int8", "--calibrate", "photos", "--tolerance", "2"], "up to 1"),
        (["--precision", "int8", "--calibrate", "photos", "--tolerance", "nan"], "up to 1"),
        (["--precision", "int8", "--calibrate", "photos", "missing.png"], "missing.png"),
    ],
)
def test_mistaken_flags(flags, words, convspec_cli, photos):
    status, _, err = convspec_cli("compile", SPEC, "-o", "m.onnx", *flags)
    assert status and words in err


def test_a_network_with_nothing_to_quantise(tmp_path):
    (problem,) = errors_of(compiled, network([2, 4], "relu"), tmp_path / "m.onnx", noise(9, 2, 4))
    assert "no convolution" in problem.message


def test_samples_past_the_room_still_set_the_ranges(tmp_path):
    net, data = network([4, 6], conv(), task="values"), noise(60, 4, 6)
    with mock.patch.object(sampling, "_MOST_KEPT", 9):
        report = compiled(net, tmp_path / "m.onnx", data, random_weights=True).quantisation
    assert (report.samples, report.held_out) == (60, 3)
    expected = net.session(random_weights=True)(data)
    assert rms_error(convspec.open_model(tmp_path / "m.onnx")(data), expected) < 0.03


@pytest.fixture(scope="module")
def unet(tmp_path_factory):
    net, path = (
        example("unet", vars={"width": 4}, input=[3, "H=64", "W=64"]),
        tmp_path_factory.mktemp("unet") / "m.onnx",
    )
    large = np.random.default_rng(0).random((1, 3, 256, 256), np.float32)
    report = compiled(net, path, large, random_weights=True, tolerance=1).quantisation
    assert (report.samples, report.int8_share) == (16, 1)
    return net, path


def test_dynamic_axes_and_exact_tiles(unet):
    (net, path), x = unet, np.random.default_rng(1).random((2, 3, 48, 512), np.float32)
    whole = convspec.open_model(path)(x)
    assert rms_error(whole, net.session(random_weights=True)(x)) < 0.06
    assert np.array_equal(convspec.open_model(path, tile=320)(x), whole)


def test_openvino_runs_the_portable_file(unet):
    (net, path), x = unet, np.random.default_rng(1).random((1, 3, 48, 32), np.float32)
    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert rms_error(model(x)[0], net.session(random_weights=True)(x)) < 0.06


@pytest.mark.parametrize("layer", [{"pixel_unshuffle": 2}, conv(stride=2, padding="same_upper")])
def test_sizes_are_worked_out_from_the_input_so_that_openvino_is_right(layer, tmp_path):
    net, path = (
        network([4, "H=8", "W=8"], conv(), {"max_pool": 2}, conv(), layer, conv()),
        tmp_path / "m.onnx",
    )
    compiled(net, path, noise(24, 4, 16, 12), random_weights=True, tolerance=1)
    assert [each.input for each in onnx.load(path).graph.node if each.op_type == "Shape"] == [
        ["input"]
    ]
    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    x = noise(2, 4, 12, 20, seed=1)
    assert rms_error(model(x)[0], net.session(random_weights=True)(x)) < 0.05


def test_a_convolution_of_a_whole_map_runs_as_a_matrix_product(tmp_path):
    net, x = network([64, 4, 4], conv(1024, 4, padding=0, activation="relu")), noise(60, 64, 4, 4)
    compiled(net, tmp_path / "m.onnx", x, random_weights=True)
    assert "Conv" not in {each.op_type for each in onnx.load(tmp_path / "m.onnx").graph.node}
    expected = net.session(random_weights=True)(x)
    assert rms_error(convspec.open_model(tmp_path / "m.onnx")(x), expected) < 0.04


def test_tokens_and_a_fixed_batch(tmp_path):
    net = example("text_cnn")
    (node,) = net.graph.inputs.values()
    tokens = np.random.default_rng(0).integers(0, 50, (12, *node.shape))
    compiled(net, tmp_path / "m.onnx", tokens, random_weights=True, batch=4, tolerance=1)
    expected = net.session(random_weights=True)(tokens[:4])
    assert rms_error(convspec.open_model(tmp_path / "m.onnx")(tokens[:4]), expected) < 0.1


@pytest.mark.parametrize("wins", [True, False])
def test_the_cpu_target_keeps_int8_only_if_it_wins_its_race(wins, tmp_path, monkeypatch):
    monkeypatch.setenv("CONVSPEC_CACHE", str(tmp_path))
    monkeypatch.setattr(
        "convspec.compiler.tuning.search.racing.timings", lambda e, *_: [1] * len(e)
    )
    confirm = mock.Mock(return_value=(1, 2) if wins else None)
    monkeypatch.setattr(Racetrack, "confirm", confirm)
    for _ in range(2):
        calls = confirm.call_count
        result = compiled(example("digits"), tmp_path / "m.onnx", DIGITS[:12], target="cpu")
    assert confirm.call_count == calls
    operators = {each.op_type for each in onnx.load(tmp_path / "m.onnx").graph.node}
    assert ("QuantizeLinear" in operators) == bool(result.quantisation) == wins
    assert ("no faster" in str(result)) != wins


def test_the_report_says_when_int8_is_no_faster():
    report = Quantisation(
        0.01, 1, 0.02, 30, 10, ["a"], {}, {}, 0.9, 10, 40, ms=3, float_ms=2, batch=1
    )
    assert "int8 is no faster than float on this machine" in str(report)
