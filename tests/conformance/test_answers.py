"""Whole pipelines against their peers' own: timm's, Ultralytics's, the browser's and Dask's."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import skimage.data
import timm
import torch
from PIL import Image

import convspec
from tests.conformance.runtimes import on_web
from tests.pictures.pages import blocks
from tests.support import EXAMPLES, ROOT, example, network

pytestmark = pytest.mark.filterwarnings("ignore:convspec")
#: Prints the peak memory of a command in MiB, from a parent too small to count.
PEAK = """
import os, sys
child = os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ)
_, status, usage = os.wait4(child, 0)
print(usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


@pytest.fixture(scope="module")
def photos():
    """scikit-image's own, in several shapes."""
    cat, rocket = skimage.data.chelsea(), skimage.data.rocket()
    whole = [cat, rocket, skimage.data.coffee(), skimage.data.astronaut()]
    return [
        np.ascontiguousarray(each)
        for each in (*whole, cat[:, 120:321], rocket[:199], cat[40:170, 100:371])
    ]


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_timms_own_pipeline(name, photos, tmp_path):
    peer = timm.create_model(f"{name}.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(peer))
    with torch.no_grad():
        expected = (
            peer(torch.stack([transform(Image.fromarray(each)) for each in photos]))
            .softmax(1)
            .numpy()
        )
    # With nothing stated of either end, so that all of it comes from the repository.
    silent = example(name).source.text.split("input:")[0] + "input: [3, 224, 224]\nblocks:"
    (tmp_path / "s.yaml").write_text(silent + example(name).source.text.split("blocks:")[1])
    for net in (example(name), convspec.load(tmp_path / "s.yaml")):
        answers = net.session(f"hf://timm/{name}.a1_in1k").predict(photos)
        np.testing.assert_allclose(answers, expected, atol=1e-4)
        assert answers[2].label == "espresso"
    stretched = example(name).session(f"hf://timm/{name}.a1_in1k", fit="stretch").predict(photos)
    assert np.abs(stretched - expected).max() > 1e-2

    net.compile(tmp_path / "m.onnx", weights=f"hf://timm/{name}.a1_in1k", pipeline=True)
    bare, feeds = (
        onnxruntime.InferenceSession(tmp_path / "m.onnx"),
        [{"image": each} for each in photos],
    )
    on_cpu = [bare.run(["probabilities"], each)[0] for each in feeds]
    in_browser = [each["probabilities"] for each in on_web(tmp_path / "m.onnx", *feeds)]
    for probabilities in (on_cpu, in_browser):
        np.testing.assert_allclose(probabilities, expected, atol=0.01)


@pytest.mark.parametrize(
    ("task", "name", "interpolation"),
    [("mask", "mask", "nearest"), ("image", "picture", "lanczos"), ("boxes", "boxes", "bilinear")],
)
def test_each_answer_in_the_browser(task, name, interpolation, photos, tmp_path):
    layers = [
        {"conv": {"channels": 6 if task == "boxes" else 3, "kernel": 4, "stride": 4}},
        "sigmoid",
    ]
    if task == "boxes":
        layers += [{"affine": {"scale": [64, 64, 20, 20, 1, 1]}}, {"reshape": [6, -1]}]
    net = network(
        {"shape": [3, 64, 64], "image": {"fit": "letterbox", "interpolation": interpolation}},
        *layers,
        task=task,
    )
    net.compile(tmp_path / "m.onnx", random_weights=True, pipeline=True)
    (expected,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        [name], {"image": photos[0]}
    )
    (actual,) = on_web(tmp_path / "m.onnx", {"image": photos[0]})
    assert expected.size and np.isclose(actual[name], expected, atol=0.01).mean() > 0.999


def test_boxes_equal_those_of_ultralytics(photos, tmp_path, monkeypatch):
    for key, value in {
        "YOLO_CONFIG_DIR": str(tmp_path),
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
    }.items():
        monkeypatch.setenv(key, value)
    import ultralytics

    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    peer = ultralytics.YOLO("yolov8n.yaml")
    # Untrained norms would leave every score the same, whatever the photo.
    squares = [np.asarray(Image.fromarray(each).resize((320, 320))) for each in photos]
    for module in peer.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        peer.model.train()(torch.from_numpy(np.stack(squares)).permute(0, 3, 1, 2) / 255)
        for head in peer.model.model[-1].cv3:
            head[-1].weight *= 10
            head[-1].bias.fill_(-3.5)
    path = peer.export(format="onnx", imgsz=320, simplify=False)
    session = convspec.open_model(path, range=1, task={"boxes": {"threshold": 0.15}})
    predictor = ultralytics.YOLO(path, task="detect")
    # Their resize is not antialiased, so the two get the same pixels only where neither resizes,
    # or halves an image whose pixels come in equal pairs.
    cat, rocket = photos[:2]
    unresized = [cat[:213, :320], rocket[:320, 200:377], rocket[100:420, :320], cat[:101, 50:370]]
    for pixels, options in [
        *((each, {}) for each in unresized),
        (cat[:211, :320].repeat(2, 0).repeat(2, 1), {"interpolation": "nearest"}),
    ]:
        if options:
            session = convspec.open_model(
                path, range=1, task={"boxes": {"threshold": 0.15}}, **options
            )
        (theirs,) = predictor.predict(
            Image.fromarray(pixels), imgsz=320, conf=0.15, iou=0.45, verbose=False
        )
        expected = theirs.boxes.data.numpy()
        assert len(expected) > 10
        np.testing.assert_allclose(session.predict(pixels).boxes, expected, atol=0.01)


def peak_of(*arguments):
    command = [sys.executable, "-S", "-c", PEAK, "-m", "convspec", *map(str, arguments)]
    return float(
        subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1]
    )


@pytest.mark.skipif(sys.platform != "linux", reason="the units of peak memory are Linux's")
def test_a_huge_image_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    huge, mask = tmp_path / "huge.png", tmp_path / "mask.png"
    Image.fromarray(skimage.data.chelsea()).resize((12_000, 12_000), 0).save(huge, compress_level=1)
    decoded = 4 * 12_000**2 / 2**20
    assert peak_of("run", EXAMPLES / "digits.yaml", huge) < decoded + 200
    assert (
        peak_of(
            "run", EXAMPLES / "unet.yaml", huge, "--set", "width=8", "--random-weights", "-o", mask
        )
        < 2048
    )
    assert Image.open(mask).size == (12_000, 12_000)


def test_the_manuals_dask_program_on_a_local_cluster(tmp_path):
    example("digits").compile(tmp_path / "model.onnx")
    (tmp_path / "photos").mkdir()
    for index in range(250):
        shutil.copy(EXAMPLES / "digit.png", tmp_path / f"photos/{index:03}.png")
    Image.fromarray(np.uint8([[0, 0, 0, 255, 255, 0, 0, 0]] * 8)).save(tmp_path / "photos/123.png")
    ((_, program),) = blocks(ROOT / "docs/cluster.md")
    Path(tmp_path, "program.py").write_text(program)
    done = subprocess.run(
        [sys.executable, "program.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert [line.split()[-1] for line in done.stdout.splitlines()] == ["seven"] * 123 + ["one"] + [
        "seven"
    ] * 126
