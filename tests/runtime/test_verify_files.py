"""`verify` holds a file to all that it says of itself, and compares on the user's own data."""

import numpy as np
import onnx
import pytest
from PIL import Image

import convspec
from convspec.weights.initialise import random_weights
from tests.support import errors_of, network

CONV = {"conv": {"channels": 3, "kernel": 3, "padding": 1}}
LAYERS = {
    "classes": [CONV, "relu", "global_avg_pool", "flatten", {"linear": 3}],
    "tags": [CONV, "relu", "global_avg_pool", "flatten", {"linear": 3}],
    "mask": [CONV, "relu", CONV],
    "image": [CONV, "sigmoid", {"upsample": 2}],
    "boxes": [
        {"conv": {"channels": 6, "kernel": 8, "stride": 8, "activation": "sigmoid"}},
        {"affine": {"scale": [32, 32, 12, 12, 1, 1]}},
        {"reshape": [6, -1]},
    ],
}


def spec(task="classes", shape=(3, 32, 32), labels=None, **image):
    top = {"task": task} | ({"labels": labels} if labels else {})
    kind = task if isinstance(task, str) else next(iter(task))
    entry = {"shape": list(shape), "mean": 0.5, "std": 0.25, "image": image or {"order": "rgb"}}
    return network(entry, *LAYERS[kind], **top)


@pytest.fixture
def verified(tmp_path):
    """Verifies the model of one spec against another."""

    def verify(ours, theirs, data=(), **options):
        weights = random_weights(ours.graph)
        theirs.compile(tmp_path / "m.onnx", weights=weights, **options)
        return ours.verify(weights, onnx=tmp_path / "m.onnx", data=data)

    return verify


@pytest.mark.parametrize("pipeline", [False, True])
def test_labels_in_another_order(pipeline, verified):
    ours, theirs = spec(labels=["a", "b", "c"]), spec(labels=["a", "c", "b"])
    assert "labels" in str(verified(ours, ours, pipeline=pipeline))
    (error,) = errors_of(verified, ours, theirs, pipeline=pipeline)
    assert "another order" in error.message
    assert error.notes[0].startswith("class 1 is `c` in the model, and `b` in the spec")


def test_labels_on_one_side_are_a_note(verified):
    assert "only the model has labels" in str(verified(spec(), spec(labels=["a", "b", "c"])))


@pytest.mark.parametrize("pipeline", [False, True])
@pytest.mark.parametrize(
    "image",
    [
        {"order": "bgr"},
        {"range": 255},
        {"fit": "stretch"},
        {"crop_fraction": 0.875},
        {"interpolation": "bicubic"},
    ],
    ids=str,
)
def test_other_preprocessing(image, pipeline, verified):
    verified(spec(**image), spec(**image), pipeline=pipeline)
    (error,) = errors_of(verified, spec(), spec(**image), pipeline=pipeline)
    assert ("prepares the image" if pipeline else f"`{next(iter(image))}`") in error.message


@pytest.mark.parametrize(
    ("ours", "theirs", "key"),
    [("classes", "tags", "task"), ("boxes", {"boxes": {"iou": 0.7}}, "iou")],
)
def test_another_task(ours, theirs, key, verified):
    assert f"`{key}`" in errors_of(verified, spec(ours), spec(theirs))[0].message


def test_the_flags_of_a_compile_are_verifys_too(convspec_cli, tmp_path):
    (tmp_path / "n.yaml").write_text("input: [3, 8, 8]\nlayers: [global_avg_pool, flatten]")
    (tmp_path / "names.txt").write_text("a\nb\nc\n")
    flags = ["--order", "bgr", "--labels", "names.txt", "--task", "tags"]
    convspec_cli("compile", "n.yaml", "-o", "m.onnx", *flags)
    assert "`--order`" in convspec_cli("verify", "n.yaml", "--onnx", "m.onnx").err
    printed = convspec_cli("verify", "n.yaml", "--onnx", "m.onnx", *flags).out
    assert "ok: it has the spec's labels, preprocessing and tasks" in printed


@pytest.mark.parametrize("task", LAYERS)
def test_a_pipeline_of_each_task(task, verified):
    net = spec(task, (3, "H=24", "W=32") if task == "image" else (3, 24, 32))
    photo = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    assert "answers are those of `run`" in str(verified(net, net, [photo], pipeline=True))


@pytest.mark.parametrize(
    ("task", "operator", "planted", "blamed"),
    [("classes", "Relu", "Abs", "differs"), ("mask", "ArgMax", "ArgMin", "answer")],
)
def test_a_fault_inside_a_pipeline(task, operator, planted, blamed, tmp_path):
    net, path = spec(task), tmp_path / "m.onnx"
    net.compile(path, random_weights=True, pipeline=True)
    model = onnx.load(path)
    next(node for node in model.graph.node if node.op_type == operator).op_type = planted
    onnx.save(model, path)
    assert blamed in errors_of(net.verify, random_weights=True, onnx=path)[0].message


def test_a_difference_that_only_the_users_data_shows(convspec_cli, tmp_path):
    (tmp_path / "n.yaml").write_text("input: [1, H=8, W=8]\nlayers: [abs]")
    clipped = network([1, "H=8", "W=8"], "abs", {"clamp": [0, 30000]})
    clipped.compile("m.onnx")
    Image.new("L", (20, 12), 99).save("photo.png")
    np.save("depth.npy", np.full((1, 5, 7), 40000, np.float32))
    command = ["verify", "n.yaml", "--onnx", "m.onnx", "--data", "photo.png"]
    assert "on 1 sample of the data" in convspec_cli(*command).out
    assert "on `depth.npy`, the model matches as far as" in convspec_cli(*command, "depth.npy").err
    assert "absent.png" in convspec_cli(*command, "absent.png").err


def test_data_from_python(tmp_path):
    net = convspec.load({"input": [2, 4], "layers": ["relu"]})
    assert "on 3 samples of the data" in str(net.verify(data=np.ones((3, 2, 4), np.float32)))
