"""What a compiled model says of itself, when that is damaged or of the first release."""

import csv
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import convspec
from tests.support import errors_of, network

OVERLAP = '{"align": 1, "before": %d, "after": 0, "remainders": null}'


def with_metadata(**changes):
    """Of m.onnx. None removes a key."""
    model = onnx.load("m.onnx")
    entries = {each.key: each.value for each in model.metadata_props}
    entries |= {f"convspec.{key}": value for key, value in changes.items()}
    onnx.helper.set_model_props(model, {key: value for key, value in entries.items() if value})
    onnx.save(model, "m.onnx")


@pytest.mark.parametrize(
    "change",
    [
        {"tiling": f"[{OVERLAP % 0}]"},
        {"tiling": f"[{OVERLAP % -1}, {OVERLAP % 0}]"},
        {"outputs": '{"output": {"spacing": [["0", 0], ["1", 0]]}}'},
        {"bytes_per_input_value": "NaN"},
        {"vocabulary": '{"input": Infinity}'},
        {"labels": "[" * 100_000},
    ],
    ids=lambda change: next(iter(change)),
)
def test_damage_is_named(change, convspec_cli):
    network([1, "H=4", "W=4"], "relu").compile("m.onnx")
    with_metadata(note="a key of the user's own, and not JSON")
    convspec.open_model("m.onnx")
    with_metadata(**change)
    assert "damaged" in errors_of(convspec.open_model, "m.onnx")[0].message


def of_first_release(net):
    net.compile("m.onnx")
    with_metadata(inputs=None, outputs=None, tiling=None)


def test_the_first_release_drew_a_map_at_its_own_size(convspec_cli):
    Image.fromarray(np.tile(np.uint8([51, 51, 102, 102]), (4, 1))).save("in.png")
    of_first_release(network({"shape": [1, 4, 4], "std": 0.1}, {"avg_pool": 2}))
    assert "stretched" in convspec_cli("run", "m.onnx", "in.png", "-o", "out.png").err
    np.testing.assert_array_equal(Image.open("out.png"), [[0, 255], [0, 255]])
    convspec_cli("run", "m.onnx", "in.png", "--task", "mask", "-o", "out.png")
    np.testing.assert_array_equal(Image.open("out.png"), np.ones((4, 4)))


def test_the_first_release_took_one_value_for_a_score(convspec_cli):
    Image.new("L", (4, 4)).save("in.png")
    of_first_release(network([1, 4, 4], "global_avg_pool", "flatten", "sigmoid"))
    convspec_cli("run", "m.onnx", "in.png", "-o", "out.csv")
    _, row = csv.reader(Path("out.csv").read_text().splitlines())
    assert row == ["in.png", "output", "1", "0", "", "", "0.5"]
