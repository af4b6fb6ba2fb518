"""What the first release wrote opens whole, and gives the values that it gave then.

Never write these fixtures again: they stand for files that users have stored.
"""

import numpy as np
import pytest

import convspec
from tests.support import ROOT, relative_error

STORED = ROOT / "tests/fixtures/format-1"
PARAMS = {"classifier": 1227, "later_words": 81, "segmenter": 138, "tokens": 80}
MODELS = [*PARAMS, "classifier.float16", "segmenter.tuned"]


def assert_gives_the_stored_values(session, name, tolerance=1e-5):
    with np.load(STORED / "values.npz") as archive:
        stored = {key.split("/")[1]: archive[key] for key in archive if key.startswith(f"{name}/")}
    outputs = session(stored.pop("input"))
    outputs = outputs if isinstance(outputs, dict) else {"output": outputs}
    assert list(outputs) == list(stored)
    for key, expected in stored.items():
        assert relative_error(outputs[key], expected) < tolerance


@pytest.mark.parametrize("backend", ["onnxruntime", "numpy"])
@pytest.mark.parametrize("name", PARAMS)
def test_a_spec_with_its_weights(name, backend):
    net = convspec.load(STORED / f"{name}.yaml")
    assert net.summary().params == PARAMS[name]
    assert_gives_the_stored_values(net.session(backend=backend), name)


@pytest.mark.parametrize("model", MODELS)
def test_a_compiled_model(model):
    session = convspec.open_model(STORED / f"{model}.onnx")
    assert_gives_the_stored_values(session, model.split(".")[0], 1e-2 if "16" in model else 1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_a_compiled_model_still_verifies_against_its_spec(model, convspec_cli):
    spec = STORED / f"{model.split('.')[0]}.yaml"
    outcome = convspec_cli("verify", spec, "--onnx", STORED / f"{model}.onnx")
    assert outcome.status == 0, outcome.err


@pytest.mark.parametrize("file", ["classifier.yaml", "classifier.onnx"])
def test_the_labels_and_the_softmax_are_kept(file, convspec_cli):
    with np.load(STORED / "values.npz") as archive:
        np.save("x.npy", archive["classifier/input"][0])
    assert "œuf" in (said := convspec_cli("run", STORED / file, "x.npy").out)
    assert "71.6" in said


@pytest.mark.parametrize(
    ("model", "value", "cause"),
    [
        ("segmenter", np.ones((1, 1, 7, 8)), "use 6 or 8"),
        ("tokens", np.full((1, 6), 11), "0 to 10"),
    ],
)
def test_a_model_still_knows_what_it_takes(model, value, cause):
    with pytest.raises(convspec.SpecError, match=cause):
        convspec.open_model(STORED / f"{model}.onnx")(value)


@pytest.mark.parametrize("model", ["classifier", "classifier.float16"])
@pytest.mark.parametrize("key", ["mean", "std"])
def test_a_model_that_normalises_is_not_normalised_twice(model, key):
    with pytest.raises(convspec.SpecError, match=f"applies its own {key}"):
        convspec.open_model(STORED / f"{model}.onnx", **{key: 0.1})


def test_a_model_that_does_not_normalise_takes_a_mean():
    x, path = np.random.default_rng(0).random((1, 8, 8)), STORED / "segmenter.onnx"
    expected = convspec.open_model(path)(x - 0.5)["mask"]
    assert relative_error(convspec.open_model(path, mean=0.5)(x)["mask"], expected) < 1e-5
