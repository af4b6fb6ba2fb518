"""What an output is taken to mean, and what is written for it."""

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import convspec
from tests.support import ROOT, errors_of, example, network

RANDOM = np.random.default_rng(0)
TEN = np.array([10, 0, 0], np.float32)


def answer(x, *layers, **top_level):
    x = np.asarray(x, np.float32)
    return network(list(x.shape), *layers or ["identity"], **top_level).session().predict(x)


def written(x, spec, output, convspec_cli):
    np.save("x.npy", np.asarray(x, np.float32))
    Path("s.yaml").write_text(f"input: {list(np.shape(x))}\n{spec}")
    return convspec_cli("run", "s.yaml", "x.npy", "-o", output)


@pytest.mark.parametrize(
    "layers",
    [
        ["global_avg_pool", "flatten"],
        ["softmax", "global_avg_pool", "flatten"],
        ["log_softmax", "global_avg_pool"],
        ["log_softmax", "exp", "global_avg_pool"],
        ["softmax", {"clamp": [1e-6, 1]}, "global_avg_pool"],
        [
            {"softmax": {"name": "a"}},
            {"softmax": {"from": "input"}},
            {"add": "a"},
            {"affine": {"scale": 0.5}},
            "global_max_pool",
        ],
    ],
)
def test_a_softmax_is_applied_once(layers):
    x = np.broadcast_to(TEN[:, None, None], (3, 4, 4))
    assert answer(x, *layers, task="classes").probability == pytest.approx(0.999909, abs=1e-6)


def test_with_no_task_a_percentage_needs_a_reason():
    assert answer(TEN).values.tolist() == [10, 0, 0]
    assert answer(TEN, "tanh").values[1] == 0
    assert answer(TEN, labels=["a", "b", "c"]).label == "a"
    assert str(answer(TEN, "sigmoid")).split()[::3] == ["100.00%", "50.00%", "50.00%"]


def test_a_clamped_sigmoid_is_not_applied_again():
    layers = "sigmoid", {"clamp": [1e-4, 0.9999]}
    assert answer([2, -1], *layers, task="tags").labels == ["class 0"]


def test_tags():
    tags = answer([2, -1, 0.1], task="tags", labels=["a", "b", "c"])
    assert (tags.labels, tags.top[0].probability) == (["a", "c"], pytest.approx(0.880797))
    assert answer([2, -1, 0.1], "sigmoid", task={"tags": {"threshold": 0.6}}).labels == ["class 0"]


@pytest.mark.parametrize("layer", ["identity", "sigmoid"])
def test_one_value_is_a_binary_classifier(layer, convspec_cli):
    assert written([-2], f"labels: [no, yes]\nlayers: [{layer}]", "y.csv", convspec_cli).status == 0
    (row,) = csv.DictReader(Path("y.csv").read_text().splitlines())
    assert (row["class"], row["label"], row["probability"]) == ("0", "no", "0.8807971")


def test_labels_that_fit_two_outputs_name_neither(convspec_cli):
    layers = "labels: [a, b, c]\nlayers: [identity: {name: cls}, abs: {name: marks}]\n"
    outcome = written(TEN, f"{layers}outputs: [cls, marks]", "y.json", convspec_cli)
    assert "--task cls=classes" in outcome.err
    assert json.loads(Path("y.json").read_text())[0]["outputs"]["marks"] == {"values": [10, 0, 0]}
    written(
        TEN,
        f"{layers}outputs: {{kind: {{from: cls, task: classes}}, at: marks}}",
        "y.json",
        convspec_cli,
    )
    outputs = json.loads(Path("y.json").read_text())[0]["outputs"]
    assert (outputs["kind"]["classes"][0]["label"], outputs["at"]) == ("a", {"values": [10, 0, 0]})


def test_each_output_keeps_its_own_task_and_labels_in_the_model(tmp_path):
    outputs = {
        "kind": {"from": "a", "task": "classes", "labels": ["x", "y", "z"]},
        "marks": {"from": "a", "task": {"tags": {"threshold": 0.9}}, "labels": ["p", "q", "r"]},
    }
    network([3], {"relu": {"name": "a"}}, outputs=outputs).compile(tmp_path / "m.onnx")
    answers = convspec.open_model(tmp_path / "m.onnx").predict(TEN)
    assert (answers["kind"].label, answers["marks"].labels) == ("x", ["p"])
    assert (
        convspec.open_model(tmp_path / "m.onnx", task={"marks": "values"})
        .predict(TEN)["marks"]
        .values[0]
        == 10
    )


def test_a_picture_is_never_stretched(convspec_cli):
    logits = RANDOM.uniform(-12, -8, (1, 16, 16))
    assert "`task`" in written(logits, "layers: [identity]", "y.png", convspec_cli).err
    assert not Path("y.png").exists()
    for spec in (
        "task: mask\nlayers: [identity]",
        "layers: [sigmoid]",
        "task: image\nlayers: [identity]",
    ):
        written(logits, spec, "y.png", convspec_cli)
        assert not np.asarray(Image.open("y.png")).any()
    written(np.linspace(-0.2, 0.2, 16).reshape(1, 4, 4), "layers: [tanh]", "y.png", convspec_cli)
    assert Image.open("y.png").getextrema() == (102, 153)
    written(
        [[[-5, 51], [255, 300]]],
        "task: {image: {range: [0, 255]}}\nlayers: [identity]",
        "y.png",
        convspec_cli,
    )
    assert np.asarray(Image.open("y.png")).tolist() == [[0, 51], [255, 255]]


@pytest.mark.parametrize(
    "spec",
    [
        "task: mask\nlayers: [identity]",
        "layers: [softmax]",
        "labels: [a, b, c]\nlayers: [identity]",
    ],
)
def test_three_classes_give_indices(spec, convspec_cli):
    scores = RANDOM.random((3, 5, 6))
    written(scores, spec, "y.png", convspec_cli)
    assert Image.open("y.png").mode == "P"
    np.testing.assert_array_equal(Image.open("y.png"), scores.argmax(0))


def flag(height, width):
    """Red, green and blue areas with no symmetry, and the index of each pixel's colour."""
    indices = np.zeros((height, width), np.uint8)
    indices[: height // 4] = 1
    indices[height // 2 :, : width // 5] = 2
    return np.eye(3, dtype=np.uint8)[indices] * 255, indices


@pytest.mark.parametrize(
    ("shape", "fit", "layers"),
    [
        ([3, 64, 64], None, ["identity"]),
        ([3, 64, 64], "letterbox", ["identity"]),
        ([3, 96, 64], "letterbox", [{"avg_pool": 2}]),
        ([3, 64, 64], "tile", [{"avg_pool": 2}]),
        ([3, "H=64", "W=64"], None, [{"pixel_unshuffle": 16}, {"pixel_shuffle": 16}]),
        ([3, "H=64", "W=64"], None, [{"avg_pool": 4}]),
        ([3, "H=64", "W=64"], None, [{"avg_pool": {"kernel": 41, "stride": 1}}]),
        ([3, 64, "W=64"], None, [{"avg_pool": 2}]),
    ],
)
def test_a_mask_covers_the_whole_photo(shape, fit, layers):
    pixels, indices = flag(300, 451)
    mask = network(shape, *layers, task="mask").session(fit=fit).predict(pixels)
    assert mask.indices.shape == (300, 451)
    assert (mask.indices == indices).mean() > 0.99


def test_coarse_scores_are_enlarged_as_pytorch_enlarges_them():
    pixels = RANDOM.integers(0, 256, (32, 48, 3), np.uint8)
    net = network([3, "H=8", "W=8"], {"avg_pool": 4}, task="mask")
    scores = F.avg_pool2d(torch.from_numpy(net.prepare(pixels))[None], 4)
    expected = F.interpolate(scores, (32, 48), mode="bilinear")[0].argmax(0)
    np.testing.assert_array_equal(net.session().predict(pixels), expected)


def test_a_cropped_mask_marks_what_it_did_not_see():
    with pytest.warns(UserWarning, match="edges"):
        mask = (
            network([3, 8, 8], "identity", task="mask").session(fit="crop").predict(flag(16, 32)[0])
        )
    assert (mask.indices == 255).all(0).tolist() == [True] * 8 + [False] * 16 + [True] * 8


@pytest.mark.filterwarnings("ignore:convspec")
def test_a_picture_has_the_sources_extent_times_the_scale(tmp_path):
    pixels = RANDOM.integers(0, 256, (13, 21, 3), np.uint8)
    layers = {"pixel_unshuffle": 8}, {"pixel_shuffle": 8}, {"upsample": 3}
    net = network([3, "H=8", "W=8"], *layers, task="image")
    for order in ("rgb", "bgr"):
        np.testing.assert_array_equal(
            net.session(order=order).predict(pixels), pixels.repeat(3, 0).repeat(3, 1)
        )
    Image.fromarray(pixels).save(tmp_path / "p.png")
    assert net.run(tmp_path / "p.png")[0].outputs["output"].shape == (3, 39, 63)
    assert network([3, 8, 8], *layers, task="image").session().predict(pixels).pixels.shape == (
        39,
        63,
        3,
    )


def test_names_that_would_clash_in_a_folder(convspec_cli):
    Path("s.yaml").write_text("input: [1, H=4, W=4]\nlayers: [identity]")
    Path("in").mkdir()
    for grey, name in enumerate(("a.jpg", "a.png", "a.jpg.png", "A.PNG")):
        Image.new("L", (4, 4), 50 * grey).save(Path("in", name))
    assert convspec_cli("run", "s.yaml", "in", "-o", "out/").status == 0
    assert sorted(Image.open(each).getpixel((0, 0)) for each in Path("out").iterdir()) == [
        0,
        50,
        100,
        150,
    ]


@pytest.mark.parametrize(
    ("top_level", "cause"),
    [
        ({"task": "classes"}, "reads one score for each class"),
        ({"task": "segmentation"}, "write `mask`"),
        ({"task": {"boxes": {"iou": 2}}}, "`iou` must be a number from 0 to 1"),
        ({"task": "mask", "outputs": ["a", "b"]}, "`task` is for an only output"),
        ({"outputs": {"x": "c"}}, "`c`"),
    ],
)
def test_a_task_is_checked_with_the_spec(top_level, cause):
    layers = {"relu": {"name": "a"}}, {"abs": {"name": "b"}}
    (error,) = errors_of(network, [2, 4, 4], *layers, **top_level)
    assert cause in str(error) and error.line


@pytest.mark.parametrize("kind", ["model", "spec", "numpy"])
def test_a_session_pickles_with_its_model(kind, tmp_path):
    net = example("digits")
    net.compile(tmp_path / "m.onnx")
    session = net.session(backend="numpy" if kind == "numpy" else "onnxruntime")
    stored = pickle.dumps(convspec.open_model(tmp_path / "m.onnx") if kind == "model" else session)
    (tmp_path / "m.onnx").unlink()
    answer = pickle.loads(stored).predict(ROOT / "examples/digit.png")
    assert pickle.loads(pickle.dumps(answer)).label == "seven"


def test_many_files_keep_their_order_across_threads(tmp_path):
    for index in range(60):
        Image.new("L", (5, 4 + index % 3), index).save(tmp_path / f"{index:02}.png")
    session = network([1, 4, 4], "global_avg_pool", "flatten").session(threads=2, range=255)
    assert [each.values.item() for each in session.predict(tmp_path)] == [*range(60)]
    (tmp_path / "31.png").write_bytes(b"")
    assert [each.message[-26:] for each in errors_of(session.predict, tmp_path)] == [
        "31.png: it is not an image"
    ]


def test_a_model_of_the_first_release_is_fed_and_read_as_it_was():
    session = convspec.open_model(ROOT / "tests/fixtures/format-1/classifier.onnx")
    pixels = RANDOM.integers(0, 256, (15, 22, 3), np.uint8)
    expected = session(np.moveaxis(pixels, -1, 0) / 255)
    np.testing.assert_allclose(session.predict(pixels), expected, atol=1e-6)


def test_every_zoo_network_states_its_ends():
    for path in (ROOT / "examples").glob("*.yaml"):
        signature = convspec.load(path)._signature(None, None)
        assert {task.basis for task in signature.outputs.values()} == {"stated"}, path.name
        for port in signature.inputs.values():
            assert not (port.image and port.channels in (1, 3)) or port.image.fit, path.name


@pytest.mark.parametrize("task", ["classes", "mask", "image"])
def test_nan_is_no_answer(task):
    session = network([3, 1, 1], "log", task=task).session()
    x = np.full((3, 1, 1), -1, np.float32)
    assert "gives NaN" in errors_of(session.predict, x)[0].message
    assert np.isnan(session.run([x])[0].outputs["output"]).all()


def test_a_mask_of_more_classes_than_a_byte_holds(tmp_path):
    weight = np.zeros((300, 1, 1, 1), np.float32)
    weight[299] = 1
    net = network([1, 4, 4], {"conv": {"channels": 300, "kernel": 1, "bias": False}}, task="mask")
    mask = net.session({"0.weight": weight}).predict(Image.new("L", (7, 5), 255))
    mask.save(tmp_path / "mask.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "mask.png"), np.full((5, 7), 299))


@pytest.mark.filterwarnings("ignore:convspec")
@pytest.mark.parametrize(("classes", "void"), [(255, 255), (256, 65535)])
def test_what_a_crop_leaves_out_is_no_class(classes, void, tmp_path):
    weights = {"0.weight": np.eye(classes, dtype=np.float32)[-1].reshape(-1, 1, 1, 1)}
    net = network([1, 4, 4], {"conv": {"channels": classes, "kernel": 1, "bias": False}})
    stated = {"weights": weights, "task": "mask", "fit": "crop"}
    net.compile(tmp_path / "m.onnx", pipeline=True, **stated)
    for session in (net.session(**stated), convspec.open_model(tmp_path / "m.onnx")):
        mask = session.predict(Image.new("L", (8, 4), 255))
        assert mask.indices[0].tolist() == [void] * 2 + [classes - 1] * 4 + [void] * 2
        assert mask.shares == {classes - 1: 0.5}


def test_json_has_the_notes_and_refusals_of_an_answer(convspec_cli):
    outcome = written([-1, -1], "task: classes\nlayers: [log]", "y.json", convspec_cli)
    assert (outcome.status, "gives NaN" in outcome.err) == (1, True)
    Path("s.yaml").write_text("input: [3, 4, 4]\ntask: mask\nlayers: [identity]")
    Image.new("RGB", (8, 4)).save("p.png")
    assert "edges" in convspec_cli("run", "s.yaml", "p.png", "--fit", "crop", "-o", "y.json").err
