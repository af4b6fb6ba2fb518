"""The ONNX file: what is in it, where it runs, and how it is written."""

import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import openvino
import pytest

import convspec
from convspec.backends.onnx import saving
from convspec.weights.initialise import random_inputs, random_weights
from tests.support import EXAMPLES, ZOO, errors_of, example, network, relative_error

LIGHTER = {
    "vgg16": {"vars": {"widths": [8] * 5}},
    "unet": {"input": "3xH=32xW=32", "vars": {"width": 4}},
    "unet_valid": {"input": "1xH=188xW=188", "vars": {"width": 4}},
    "unet3d": {"input": "1xD=8xH=16xW=16", "vars": {"width": 4}},
    "detector_backbone": {"input": "3xH=64xW=64", "vars": {"width": 8}},
    "super_resolution": {"input": "1xH=24xW=24"},
    "wavenet": {"input": "1xL=256", "vars": {"width": 8, "skip": 8, "cycle": 6}},
    "cbam": {"input": "3x64x64", "vars": {"width": 16}},
    "convnext_v2": {"input": "3x64x64", "vars": {"width": 8}},
    "deeplab_v3_plus": {"input": "3x33x33", "vars": {"width": 16}},
    "detector": {"input": "3xH=64xW=64", "vars": {"width": 4}},
    "hifigan": {"input": "80xT=4", "vars": {"width": 32}},
    "unet_resnet18": {"input": "3x64x64"},
    **{
        name: {"input": "3x64x64"}
        for name in (
            "resnet18",
            "resnet50",
            "mobilenet_v2",
            "densenet121",
            "convnext_tiny",
            "efficientnet_b0",
            "mobilenet_v3",
            "repvgg",
        )
    },
}
CIFAR = EXAMPLES / "cifar10.yaml"


@pytest.mark.slow
@pytest.mark.parametrize("name", ZOO)
def test_every_example_compiles_and_verifies(name, tmp_path):
    net = example(name, **LIGHTER.get(name, {}))
    net.compile(tmp_path / "m.onnx", random_weights=True)
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert (
        max(net.verify(random_weights=True, onnx=tmp_path / "m.onnx").differences.values()) < 1e-4
    )


def test_the_portable_model_is_clean(tmp_path):
    example("resnet18").compile(tmp_path / "m.onnx", random_weights=True)
    model = onnx.load(tmp_path / "m.onnx")
    kinds = {node.op_type for node in model.graph.node}
    assert kinds == {
        "Sub",
        "Mul",
        "Conv",
        "Relu",
        "MaxPool",
        "Add",
        "GlobalAveragePool",
        "Flatten",
        "Gemm",
    }
    assert [(each.domain, each.version) for each in model.opset_import] == [("", 18)]
    assert {"conv1", "layer2.0.downsample.0", "fc"} <= {node.name for node in model.graph.node}
    shapes = {
        each.name: [axis.dim_param or axis.dim_value for axis in each.type.tensor_type.shape.dim]
        for each in (*model.graph.input, *model.graph.value_info)
    }
    assert shapes["input"] == ["batch", 3, 224, 224]
    assert shapes["layer2.0.bn2"] == ["batch", 128, 28, 28]


def test_the_same_spec_and_weights_give_the_same_bytes(tmp_path):
    np.savez(tmp_path / "w.npz", **random_weights(example("text_cnn").graph))
    for seed in "12":
        command = [
            "compile",
            EXAMPLES / "text_cnn.yaml",
            "--weights",
            tmp_path / "w.npz",
            "-o",
            tmp_path / seed,
        ]
        subprocess.run(
            [sys.executable, "-m", "convspec", *command],
            check=True,
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_a_float_compile_loads_neither_a_runtime_nor_pillow(tmp_path):
    command = ["compile", EXAMPLES / "digits.yaml", "-o", tmp_path / "m.onnx"]
    python = [sys.executable, "-X", "importtime", "-m", "convspec"]
    done = subprocess.run([*python, *command], capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in done.stderr.splitlines()}
    assert loaded & {"onnx", "onnxruntime", "PIL", "torch", "convspec.tasks.maps"} == {"onnx"}


def test_the_file_is_all_that_a_deployer_needs(tmp_path):
    (tmp_path / "names.txt").write_bytes("chat\r\n犬\r\n\r\n".encode("utf-16"))
    (tmp_path / "s.yaml").write_text(
        "# a private remark\ninput: {shape: [2, L=8], mean: [1, 2], std: [2, 4]}\nlabels: "
        "names.txt\n"
        "layers: [pixel_unshuffle: 4, pixel_shuffle: 4, global_max_pool, flatten]\n"
    )
    convspec.load(tmp_path / "s.yaml").compile(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert session.run(None, {"input": np.full((1, 2, 12), 5, np.float32)})[0].tolist() == [
        [2, 0.75]
    ]
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["convspec.labels"]) == ["chat", "犬"]
    assert json.loads(metadata["convspec.sizes"])["L"]["rule"] == "4, 8, 12, …"
    assert not any(
        each.encode() in (tmp_path / "m.onnx").read_bytes()
        for each in ("private", tmp_path.name, "names.txt")
    )


def test_a_spec_cannot_copy_a_private_file_into_the_model(tmp_path):
    (tmp_path / "specs").mkdir()
    for name in ("../key", ".env"):
        (tmp_path / "specs" / name).write_text("secret\n")
        (tmp_path / "specs/s.yaml").write_text(f"input: [1]\nlayers: [relu]\nlabels: {name}\n")
        (error,) = errors_of(convspec.load(tmp_path / "specs/s.yaml").compile, tmp_path / "m.onnx")
        assert (error.code, error.line) == ("bad-labels", 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("efficientnet_b0", "portable"),
        ("unet", "portable"),
        ("text_cnn", "portable"),
        ("inception", "cpu"),
    ],
)
def test_openvino_agrees(name, target, tmp_path):
    net = example(name, **LIGHTER.get(name, {"input": "192x28x28"} if target == "cpu" else {}))
    net.compile(tmp_path / "m.onnx", random_weights=True, target=target)
    feeds = random_inputs(net.graph, 2, np.random.default_rng(3))
    compiled = openvino.Core().compile_model(
        tmp_path / "m.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    assert (
        relative_error(
            compiled(feeds)[0], net.session(random_weights=True, backend="numpy")(**feeds)
        )
        < 1e-4
    )


def test_float16_halves_the_file_and_keeps_a_weight_that_would_overflow(tmp_path):
    net = example("cifar10")
    for precision in ("float32", "float16"):
        net.compile(tmp_path / precision, random_weights=True, precision=precision)
    assert (tmp_path / "float16").stat().st_size / (tmp_path / "float32").stat().st_size < 0.51
    assert (
        1e-5
        < net.verify(random_weights=True, onnx=tmp_path / "float16").differences["output"]
        < 2e-3
    )
    large = {"0.weight": np.array([[1e6]]), "0.bias": np.zeros(1)}
    network([1], {"linear": 1}).compile(tmp_path / "m.onnx", weights=large, precision="float16")
    assert convspec.open_model(tmp_path / "m.onnx")([2.0]) == 2e6


def test_opset_and_batch(convspec_cli):
    assert (
        convspec_cli(
            "compile", CIFAR, "--random-weights", "--opset", 13, "--batch", 4, "-o", "m.onnx"
        ).status
        == 0
    )
    model = onnx.load("m.onnx")
    assert (
        model.opset_import[0].version,
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value,
    ) == (13, 4)
    assert (
        "13 to 23"
        in convspec_cli("compile", CIFAR, "--random-weights", "--opset", 9, "-o", "m.onnx").err
    )


@pytest.fixture
def external_data(monkeypatch):
    monkeypatch.setattr(saving, "LARGEST_FILE", 100_000)


def test_large_weights_go_to_external_data_and_replace_their_own(tmp_path, external_data):
    net = example("cifar10")
    for seed in (0, 1):
        model, data = net.compile(tmp_path / "m[1].onnx", random_weights=True, seed=seed).files
    assert set(tmp_path.iterdir()) == {model, data}
    assert model.stat().st_size < 100_000 < data.stat().st_size
    renamed = model.rename(tmp_path / "best.onnx")
    net.compile(model, random_weights=True, seed=2)
    assert net.verify(random_weights=True, seed=1, onnx=renamed).samples


@pytest.mark.parametrize(
    "failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]
)
@pytest.mark.parametrize("failing_file", [0, 1])
def test_a_failed_write_leaves_the_old_model_whole(
    failure, failing_file, tmp_path, external_data, monkeypatch
):
    net = example("cifar10")
    net.compile(tmp_path / "m.onnx", random_weights=True)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    calls = iter(range(2))

    def fsync(_):
        if next(calls) == failing_file:
            raise failure

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises((convspec.SpecError, KeyboardInterrupt)):
        net.compile(tmp_path / "m.onnx", random_weights=True, seed=1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_in_the_middle_of_a_write(number, tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"old")
    script = (
        f"import os; from convspec.cli import main; os.fsync = lambda _: os.kill(os.getpid(), "
        f"{int(number)}); raise SystemExit(main())"
    )
    done = subprocess.run(
        [
            sys.executable,
            "-c",
            script,
            "compile",
            CIFAR,
            "--random-weights",
            "-o",
            tmp_path / "m.onnx",
        ],
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (
        -number if number == signal.SIGKILL else 128 + number,
        b"",
    )
    assert (tmp_path / "m.onnx").read_bytes() == b"old"
    assert len(list(tmp_path.iterdir())) == 1 + (number == signal.SIGKILL)


@pytest.mark.parametrize(
    ("layer", "weights"),
    [
        ("conv: {channels: 2, kernal: 3}", []),
        ("conv: {channels: 2, kernel: 9}", []),
        ("conv: {channels: 2, kernel: 3}", ["--weights", "w.npz"]),
    ],
)
def test_an_error_is_at_the_line_and_leaves_the_output_alone(layer, weights, convspec_cli):
    Path("s.yaml").write_text(f"input: [3, 8, 8]\nlayers:\n  - {layer}\n")
    Path("m.onnx").write_bytes(b"old")
    np.savez("w.npz", other=np.ones(1))
    status, out, err = convspec_cli(
        "compile", "s.yaml", *(weights or ["--random-weights"]), "-o", "m.onnx"
    )
    assert (status, out, Path("m.onnx").read_bytes()) == (1, "", b"old")
    assert "--> s.yaml:3:" in err


def test_no_output_replaces_an_input(convspec_cli, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("s.yaml").write_text("input: [1]\nlayers: [linear: 1]\nweights: ~/w.npz\n")
    np.savez("w.npz", **{"0.weight": np.ones((1, 1)), "0.bias": np.ones(1)})
    np.save("x.npy", np.ones(1))
    for suffix in ("onnx", "svg", "html"):
        Path(f"link.{suffix}").symlink_to("s.yaml")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command in [
        ("compile", "s.yaml", "-o", "link.onnx"),
        ("compile", "s.yaml", "-o", "w.npz"),
        ("run", "s.yaml", "x.npy", "-o", "x.npy"),
        ("run", "s.yaml", "x.npy", "-o", "w.npz"),
        ("torch", "s.yaml", "-o", "s.yaml", "--force"),
        ("draw", "s.yaml", "-o", "link.svg"),
        ("report", "s.yaml", "-o", "link.html"),
    ]:
        assert "is an input of this command" in convspec_cli(*command).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
