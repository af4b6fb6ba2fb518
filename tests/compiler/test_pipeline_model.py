"""`--pipeline`: on bare onnxruntime, pixels give what `run` gives."""

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import convspec
from tests.support import errors_of, example, network

pytestmark = pytest.mark.filterwarnings("ignore:convspec")
SIZES = [(37, 58), (61, 20), (16, 16), (7, 9), (1, 1)]
STRICT = [{"pixel_unshuffle": 4}, {"pixel_shuffle": 4}]


def photo(size):
    coarse = np.random.default_rng(size).integers(0, 256, (6, 6, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(size[::-1], Image.Resampling.BICUBIC))


def bare(net, folder, **options):
    net.compile(folder / "m.onnx", pipeline=True, **options)
    onnx.checker.check_model(folder / "m.onnx", full_check=True)
    assert {node.domain for node in onnx.load(folder / "m.onnx").graph.node} == {""}
    session = onnxruntime.InferenceSession(folder / "m.onnx")
    return lambda name, pixels: session.run([name], {"image": pixels})[0]


@pytest.mark.parametrize(
    ("shape", "image"),
    [
        *(
            ([3, 16, 16], {"fit": "crop", "crop_fraction": 0.875, "interpolation": each})
            for each in ("bilinear", "bicubic", "lanczos")
        ),
        ([3, 16, 24], {"fit": "stretch", "interpolation": "nearest", "order": "bgr"}),
        ([1, 16, 24], {"fit": "letterbox", "fill": 7}),
        ([3, "H=16", "W=16"], {"fit": "pad"}),
        ([3, "S=16", "S=16"], {"fit": "pad"}),
        ([3, "H=16", "W=16"], {"fit": "letterbox"}),
        ([3, 16, "W=16"], {"fit": "crop"}),
    ],
    ids=str,
)
def test_the_network_is_fed_the_same(shape, image, tmp_path):
    net = network({"shape": shape, "image": image | {"range": 255}}, *STRICT, task="values")
    run = bare(net, tmp_path)
    for size in SIZES:
        np.testing.assert_allclose(run("values", photo(size)), net.prepare(photo(size)), atol=1)


@pytest.mark.parametrize("task", ["mask", "image"])
@pytest.mark.parametrize(
    ("shape", "fit", "layers"),
    [
        ([3, 32, 32], "stretch", [{"avg_pool": 2}]),
        ([3, 32, 32], "letterbox", [{"avg_pool": 2}]),
        ([3, 32, 32], "crop", [{"upsample": 2}]),
        ([3, "H=16", "W=16"], "pad", [*STRICT, {"upsample": 2}]),
        ([3, "H=16", "W=16"], "pad", [{"avg_pool": {"kernel": 5, "stride": 1}}]),
        ([3, "H=16", "W=16"], "pad", [{"adaptive_avg_pool": 8}]),
    ],
    ids=str,
)
def test_a_map_comes_back_the_same(task, shape, fit, layers, tmp_path):
    net = network({"shape": shape, "image": {"fit": fit, "order": "bgr"}}, *layers, task=task)
    run, session = bare(net, tmp_path), net.session()
    for size in SIZES:
        expected = np.asarray(session.predict(photo(size)))
        actual = run("mask" if task == "mask" else "picture", photo(size))
        assert (actual.shape, actual.dtype) == (expected.shape, np.uint8)
        if task == "mask":
            assert (actual == expected).mean() > 0.98
        else:
            np.testing.assert_allclose(actual, expected, atol=2)


@pytest.mark.parametrize(
    ("task", "features", "last"),
    [
        ("classes", 3, "identity"),
        ("classes", 3, "softmax"),
        ("classes", 1, "identity"),
        ("tags", 3, "identity"),
    ],
)
def test_probabilities(task, features, last, tmp_path):
    net = network([3, 16, 16], "flatten", {"linear": features}, last, task=task)
    expected = net.session(random_weights=True).predict(photo((16, 16)))
    np.testing.assert_allclose(
        bare(net, tmp_path, random_weights=True)("probabilities", photo((16, 16))),
        expected,
        atol=1e-5,
    )


def test_names_that_the_pipeline_needs_and_several_outputs(tmp_path):
    layers = [{"relu": {"name": "mask"}}, {"global_avg_pool": {"name": "pipeline"}}]
    outputs = {"mask": {"task": "mask", "labels": ["r", "g", "b"]}, "pipeline": {"task": "classes"}}
    net = convspec.load(
        {"inputs": {"image": [3, "H=8", "W=8"]}, "layers": layers, "outputs": outputs}
    )
    assert bare(net, tmp_path)("mask.mask", photo((7, 9))).shape == (7, 9)
    answers = convspec.open_model(tmp_path / "m.onnx").predict(photo((7, 9)))
    np.testing.assert_array_equal(answers["mask.mask"], photo((7, 9)).argmax(2))
    assert answers["mask.mask"].labels == ["r", "g", "b"]


def test_the_commands_take_a_pipeline(convspec_cli):
    digits = example("digits").path
    assert convspec_cli("compile", digits, "--pipeline", "-o", "m.onnx").status == 0
    assert "seven" in convspec_cli("run", "m.onnx", digits.with_name("digit.png"), "--top", 1).out
    assert (
        "100.00%"
        in convspec_cli("eval", "m.onnx", digits.with_name("digit.png"), "--against", digits).out
    )
    assert convspec_cli("bench", "m.onnx", "--seconds", 0.01).status == 0


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ([3, 8], {}, "one colour or grey image"),
        ([3, 8, 8], {}, "a picture or a mask's scores"),
        ([3, 8, 8], {"task": "mask", "opset": 13}, "opset 18"),
        ([3, 8, 8], {"task": "mask", "fit": "pad"}, "could not take every image"),
        ({"shape": [3, 8, 8], "image": "unknown"}, {}, "nothing says"),
    ],
)
def test_what_can_have_no_pipeline(shape, options, cause, tmp_path):
    (error,) = errors_of(
        network(shape, "relu").compile, tmp_path / "m.onnx", pipeline=True, **options
    )
    assert cause in error.message


@pytest.mark.parametrize(("task", "cause"), [("mask", "is 3×?"), ("boxes", "fixed size")])
def test_an_output_that_has_no_tail(task, cause, tmp_path):
    net = network([3, "H=4", "W=4"], {"reshape": [3, -1]}, task=task)
    (error,) = errors_of(net.compile, tmp_path / "m.onnx", pipeline=True)
    assert cause in error.message


def test_tiles_give_way_to_padding():
    net = network({"shape": [3, "H=8", "W=8"], "image": {"fit": "tile"}}, *STRICT, task="mask")
    assert "those of `run`" in str(net.verify(pipeline=True))
