"""How an imported spec says that files are fed, and what its outputs mean."""

import numpy as np
import pytest
import yaml
from PIL import Image

import convspec
from tests.importer.support import round_trip, save
from tests.support import errors_of, network


def pooled(folder, first="s = Identity(x)", dtype="float"):
    """A model that gives the mean of each channel, after its own arithmetic."""
    text = f"""({dtype}[N,3,8,8] x) => (float[N,3] y) <float white = {{255}}, float two = {{2}}> {{
      {first}  g = GlobalAveragePool(s)  y = Flatten(g) }}"""
    return save(folder / "net.onnx", text)


def on_red(spec):
    Image.new("RGB", (8, 8), "red").save(spec.with_name("red.png"))
    net = convspec.load(spec)
    return net.session()(net.prepare(spec.with_name("red.png"))).ravel()


def test_a_model_that_does_not_say_how_it_is_fed_refuses_images(tmp_path, spec):
    (note,) = convspec.import_onnx(pooled(tmp_path), spec).notes
    assert "image: unknown" in note and "image: unknown" in spec.read_text()
    assert errors_of(on_red, spec)


@pytest.mark.parametrize(
    ("first", "dtype", "red"),
    [
        ("s = Div(x, white)", "float", 1),
        ("c = Cast<to = 1>(x)  s = Div(c, white)", "uint8", 1),
        ("s = Cast<to = 1>(x)", "uint8", 255),
    ],
)
def test_a_graph_that_shows_its_range_is_fed_so(first, dtype, red, tmp_path, spec):
    assert convspec.import_onnx(pooled(tmp_path, first, dtype), spec).notes == []
    assert np.allclose(on_red(spec), [red, 0, 0])


def test_the_flags_are_written_into_the_spec(convspec_cli, tmp_path, spec):
    pooled(tmp_path, "s = Mul(x, two)")
    flags = "--mean 0.5,0.25,0 --std 0.5 --order bgr --fit crop --crop-fraction 0.9 --range 1"
    flags += " --interpolation bicubic --task tags"
    assert convspec_cli("import", "net.onnx", "-o", "net.yaml", *flags.split()).status == 0
    written = yaml.safe_load(spec.read_text())
    image = {"order": "bgr", "fit": "crop", "crop_fraction": 0.9, "interpolation": "bicubic"}
    assert written["input"]["image"] == image | {"range": 1} and written["task"] == "tags"
    # Blue first; the stated mean and std, and then the model's own doubling.
    assert np.allclose(on_red(spec), [-2, -1, 4])


@pytest.mark.parametrize(
    ("keywords", "code"),
    [({"mean": [1, 2]}, "bad-value"), ({"task": "boxes"}, "bad-task"), ({"fit": "x"}, "bad-value")],
)
def test_a_statement_that_does_not_suit_the_model_writes_nothing(keywords, code, tmp_path, spec):
    assert errors_of(convspec.import_onnx, pooled(tmp_path), spec, **keywords)[0].code == code
    assert not spec.exists()


def test_what_a_compiled_model_says_of_itself_comes_back(tmp_path):
    image = {"fit": "letterbox", "order": "bgr", "fill": 0}
    outputs = {
        "where": {"from": "map", "task": "mask", "labels": ["sky", "sea"]},
        "what": {"from": "top", "task": {"tags": {"threshold": 0.7}}, "labels": ["1", "2", "3"]},
    }
    layers = [{"conv": {"name": "map", "channels": 2, "kernel": 1}}, "flatten"]
    layers.append({"linear": {"name": "top", "features": 3}})
    given = {"shape": [3, 4, 4], "mean": [120, 110, 100], "std": 60, "image": image}
    net = network(given, *layers, outputs=outputs)
    model, result = round_trip(net, tmp_path)
    first, again = convspec.open_model(model), convspec.load(result.files[0]).session()
    assert again.signature.meaning == first.signature.meaning
    picture = Image.effect_noise((9, 5), 60).convert("RGB")
    x = convspec.load(result.files[0]).prepare(picture)
    assert x.max() > 2 and np.array_equal(x, net.prepare(picture))
    assert np.allclose(again(x)["what"], first(x)["what"], atol=1e-5)


def test_a_sound_s_rate_comes_back(tmp_path):
    net = network(
        {"shape": "1xL=32", "audio": {"rate": 8000}}, {"conv": {"channels": 2, "kernel": 3}}
    )
    assert "audio: {rate: 8000}" in round_trip(net, tmp_path)[1].files[0].read_text()
