"""Class names as people keep them, and as the Hub publishes them with their preprocessing."""

import json

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save

import convspec
from convspec.data.labels import read_labels
from tests.support import errors_of, example, network
from tests.weights.conftest import hub_files  # noqa: F401

COLOURS = ("red", "green", "blue")


@pytest.mark.parametrize(
    "text",
    [
        "red\r\ngreen\r\nblue\r\n\r\n",
        '{\n "0": "red",\n "2": "blue",\n "1": "green"\n}',
        '["red", "green", "blue"]',
        '{"model_type": "resnet", "id2label": {"0": "red", "1": "green", "2": "blue"}}',
        '{"blue": 2, "green": 1, "red": 0}',
        '{"0": ["n1", "red"], "1": ["n2", "green"], "2": ["n3", "blue"]}',
        "0,red\n1,green\n2,blue",
        "0 red\n1 green\n2 blue",
        '1: "green"\n0: "red"\n2: "blue"',
        "\ufeff0\tred\n1\tgreen\n2\tblue",
    ],
)
def test_the_ways_to_list_names(text, tmp_path):
    (tmp_path / "labels.txt").write_text(text, "utf-8")
    assert read_labels(tmp_path / "labels.txt") == COLOURS


@pytest.mark.parametrize(
    "names", [("0", "1", "2"), ("1 star", "2 stars"), ("0.5", "1.5"), ("0 m", "1 m")]
)
def test_a_number_may_be_part_of_a_name(names, tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(names))
    assert read_labels(tmp_path / "labels.txt") == names


@pytest.mark.parametrize("names", [("1:1", "16:9", "4:3"), ("1, red", "2, green")])
def test_numbers_that_are_no_indices_stay_in_the_names(names, tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(names))
    assert read_labels(tmp_path / "labels.txt") == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2,red\n1,green", "not from 0"),
        ('{"1": "red"}', "no name for class 0"),
        ("{0: 'a'}", "not JSON"),
    ],
)
def test_an_unclear_list_is_refused(text, cause, tmp_path):
    (tmp_path / "labels.txt").write_text(text)
    assert cause in errors_of(read_labels, tmp_path / "labels.txt")[0].message


def test_imagenet_names_only_a_thousand_classes():
    def labels(classes, **given):
        net = example("resnet18", vars={"classes": classes, "depths": [1] * 4}, input="3x32x32")
        return net.session(random_weights=True, backend="numpy", **given).signature.labels

    assert (labels(1000)[281], labels(10)) == ("tabby", ())
    assert errors_of(labels, 10, labels="imagenet")[0].code == "bad-labels"


@pytest.fixture
def published(hub_files):  # noqa: F811
    def publish(config, preprocessor=None, **written):
        hub_files["me/net", "main", "model.safetensors"] = save(
            {"fc.weight": np.eye(3, dtype=np.float32)}
        )
        hub_files["me/net", "main", "config.json"] = json.dumps(config).encode()
        if preprocessor:
            hub_files["me/net", "main", "preprocessor_config.json"] = json.dumps(
                preprocessor
            ).encode()
        head = {"linear": {"name": "fc", "features": 3, "bias": False}}
        return network(
            {"shape": [3, 8, 8], **written},
            "global_avg_pool",
            "flatten",
            head,
            weights="hf://me/net",
        )

    return publish


TIMM = {
    "architecture": "net",
    "num_classes": 3,
    "label_names": COLOURS,
    "pretrained_cfg": {
        "mean": [0.5] * 3,
        "std": [0.25] * 3,
        "crop_pct": 0.5,
        "interpolation": "nearest",
    },
}
#: Green, with a red centre that is all of a half crop.
TARGET = Image.new("RGB", (16, 16), "lime")
TARGET.paste("red", (4, 4, 12, 12))


def test_timms_configuration_fills_a_silent_spec_and_travels_in_the_model(published, tmp_path):
    net = published(TIMM)
    net.compile(tmp_path / "m.onnx")
    for session in (net.session(), convspec.open_model(tmp_path / "m.onnx")):
        answer = session.predict(TARGET)
        assert (answer.label, [each.score for each in answer.top]) == ("red", [2, -2, -2])
    assert net.session(crop_fraction=1).predict(TARGET).label == "green"
    assert published(TIMM, image={"crop_fraction": 1}).session().predict(TARGET).label == "green"
    assert published(TIMM, image={"range": 255}).session().predict(TARGET).top[
        0
    ].score == pytest.approx(2)


def test_a_preprocessors_configuration(published):
    sizes = {"size": {"shortest_edge": 16}, "crop_size": {"height": 8, "width": 8}}
    net = published(
        {"id2label": dict(enumerate(COLOURS))},
        {"image_mean": [0.5] * 3, "image_std": [0.5] * 3} | sizes,
    )
    assert net.session().predict(TARGET).top[0][1::2] == ("red", 1)


def test_a_contradiction_is_an_error_unless_the_caller_settles_it(published):
    net = published(TIMM, mean=[0.485, 0.456, 0.406], std=0.25)
    (error,) = errors_of(net.session)
    assert ("a mean of 0.5, 0.5 and 0.5" in error.message, error.line is not None) == (True, True)
    assert net.session(mean=0).predict(TARGET).top[0].score == 4
    assert published(TIMM, mean=127.5, std=63.75).session().predict(TARGET).top[
        0
    ].score == pytest.approx(2)
