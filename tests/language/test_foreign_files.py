"""Files that are no spec, specs spoilt by pasting, and shapes in another tool's order."""

import numpy as np
import pytest
import safetensors.numpy

import convspec
from tests.support import errors_of, network

SPEC = "input: [3, 8, 8]\nlayers:\n  - conv: {channels: 4, kernel: 3}\n  - relu\n"
FILES = {
    "a Darknet configuration": "# tiny\n[net]\nwidth=8\n\n[convolutional]\nfilters=2\n",
    "a Caffe prototxt": 'name: "n"\ninput: "data"\nlayer {\n  name: "c"\n  type: "ReLU"\n}\n',
    "an Ultralytics model file": "nc: 8\nbackbone:\n  - [-1, 1, C, [8]]\nhead:\n  - [0, 1, D]\n",
    "a Keras configuration": '{"class_name": "Sequential", "config": {"layers": []}}',
    "a Hugging Face configuration": '{\n  "architecture": "resnet18"\n}',
    "Python code": "import torch\n\nclass Net:\n    pass\n",
    "a safetensors file": safetensors.numpy.save({"w": np.ones(2**20)}),
    "a Git LFS pointer": "version https://git-lfs.github.com/spec/v1\nsize 9\n",
    "a web page": "<!DOCTYPE html>\n<html></html>\n",
}


def only_error(content, tmp_path):
    path = tmp_path / "net.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    (error,) = errors_of(convspec.load, path)
    return error


@pytest.mark.parametrize("name", FILES)
def test_another_kind_of_file_is_named(name, tmp_path):
    assert f"is {name}" in only_error(FILES[name], tmp_path).message


def test_a_model_is_sent_to_import(tmp_path):
    network([4], "relu").compile(tmp_path / "m.onnx")
    error = only_error((tmp_path / "m.onnx").read_bytes(), tmp_path)
    assert "is an ONNX model" in error.message
    assert "convspec import" in error.help


@pytest.mark.parametrize(
    ("text", "line"),
    [(f"```yaml\n{SPEC}```\n", 1), (f"Here it is:\n\n```\n{SPEC}```", 3), (f"{SPEC}```\n", 5)],
)
def test_a_markdown_fence(text, line, tmp_path):
    error = only_error(text, tmp_path)
    assert (error.message, error.line) == ("this is a Markdown code fence", line)


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        (" ", "\xa0", (1, 7)),
        ("  -", "\xa0\xa0-", (3, 1)),
        ("- relu", "-\xa0relu", (4, 4)),
        ("relu", "relu\xa0", (4, 9)),
        ("relu", "re\u200blu", (4, 7)),
        ("conv: ", "conv:\xa0", (3, 10)),
        (" kernel", "\xa0kernel", (3, 24)),
        ("kernel: ", "kernel:\u2009", (3, 32)),
    ],
)
def test_a_space_that_is_none(old, new, place, tmp_path):
    error = only_error(SPEC.replace(old, new), tmp_path)
    assert f"space (U+{ord(max(new)):04X})" in error.message
    assert (error.line, error.column) == place


def test_a_no_break_space_in_a_description_hides_no_mistake(tmp_path):
    text = "description: réseau\xa0! # 8\xa0px\n" + SPEC.replace("kernel", "kernal")
    assert only_error(text, tmp_path).code == "unknown-key"


@pytest.mark.parametrize(
    ("shape", "layers", "meant"),
    [
        ([100, 3], [{"conv1d": {"channels": 8, "kernel": 5}}], "`[3, 100]`"),
        ([128, 9], [{"conv": {"channels": 8, "kernel": 5}}, {"max_pool": 8}], "`[9, 128]`"),
        ([95], [{"conv1d": {"channels": 8, "kernel": 3}}], "`[1, 95]`"),
        ([95], [{"max_pool": 2}], "`[1, 95]`"),
        ([28, "W=28"], [{"conv2d": {"channels": 8, "kernel": 3}}], "`[1, 28, W=28]`"),
        ([28, 28], [{"conv": {"channels": 8, "kernel": "3x3"}}], "`[1, 28, 28]`"),
    ],
)
def test_the_shape_that_was_meant_is_offered(shape, layers, meant):
    (error,) = errors_of(network, shape, *layers)
    assert meant in error.help.splitlines()[0]


@pytest.mark.parametrize(
    ("pool", "join", "offers"),
    [
        ("global_avg_pool", "add", ["broadcast: true", "upsample: {like: input}"]),
        ("global_max_pool", "concat", ["upsample: {like: input}"]),
        ({"avg_pool": 4}, "add", ["upsample: {like: input}"]),
    ],
)
def test_a_far_smaller_operand_is_stretched(pool, join, offers):
    (error,) = errors_of(network, [8, "H=8", "W=8"], pool, {join: "input"})
    assert "crop" not in error.help
    assert "1×1" not in error.help
    for offer, repair in zip(offers, error.repairs, strict=True):
        assert offer in repair.text
        assert convspec.load(repair.spec).graph.outputs["output"].shape[1:] == (8, 8)
