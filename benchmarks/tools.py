"""The commands as whole processes, the NumPy reference, and how time grows with depth."""

import numpy as np
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import save_file

import convspec
from benchmarks import networks
from benchmarks.timing import in_turns, process
from convspec.weights.initialise import random_inputs, random_weights

_TORCHINFO = (
    "import torchinfo, torchvision; torchinfo.summary(torchvision.models.resnet50(), (1, 3, 224, "
    "224))"
)
_EXPORT = """
import sys, safetensors.torch, torch, torchvision
model = torchvision.models.resnet50().eval()
model.load_state_dict(safetensors.torch.load_file(sys.argv[1]), strict=False)
torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), sys.argv[2])
"""
_FLOORS = {
    "pydantic and PyYAML": "import yaml; from pydantic import BaseModel, Field",
    "those, onnx and safetensors": (
        "import yaml, onnx, safetensors.numpy; from pydantic import BaseModel, Field"
    ),
}


def _convspec(*arguments, runs=5):
    return process("-m", "convspec", *arguments, runs=runs)


def _figures(seconds, memory):
    return f"{seconds:.2f} s, {memory:,.0f} MiB"


def commands(folder, only):
    yield "whole process", "convspec", "peer script", "×"
    spec, weights, model = (
        networks.EXAMPLES / "resnet50.yaml",
        folder / "w.safetensors",
        folder / "m.onnx",
    )
    save_file(random_weights(networks.load("resnet50").graph), weights)
    torchinfo, export = ("-c", _TORCHINFO), ("-c", _EXPORT, weights, model)
    for title, ours, theirs in [
        ("`check` ResNet-50, against torchinfo", ("check", spec), torchinfo),
        ("`summary` ResNet-50, against torchinfo", ("summary", spec), torchinfo),
        (
            "`compile` ResNet-50, against `torch.onnx.export`",
            ("compile", spec, "--weights", weights, "-o", model),
            export,
        ),
    ]:
        # In turns, since the machine's speed drifts.
        turns = [(_convspec(*ours), process(*theirs, runs=1)) for _ in range(5)]
        own, peer = np.median(turns, 0)
        yield title, _figures(*own), _figures(*peer), f"{peer[0] / own[0]:.1f}"
    for title, script in _FLOORS.items():
        yield f"floor: importing {title}", _figures(*process("-c", script)), "", ""
    report = _convspec("report", networks.EXAMPLES / "densenet121.yaml", "-o", folder / "r.html")
    yield (
        f"`report` DenseNet-121, {(folder / 'r.html').stat().st_size / 1e6:.2f} MB",
        _figures(*report),
        "",
        "",
    )


def tuning(folder, only):
    yield "network", "tuning", "from the cache"
    weights, model = folder / "w.safetensors", folder / "m.onnx"
    for name, shape in (("resnet50", "3x224x224"), ("unet", "3x256x256")):
        if not only or name in only:
            save_file(random_weights(networks.load(name).graph), weights)
            options = "--input", shape, "--weights", weights, "--target", "cpu", "-o", model
            tune = "compile", networks.EXAMPLES / f"{name}.yaml", *options
            yield name, *(_figures(*_convspec(*tune, runs=runs)) for runs in (1, 3))


def reference(folder, only):
    yield "network", "NumPy", "onnxruntime", "slower by", "`onnx.reference`", "faster by"
    for name in only or ("resnet18", "mobilenet_v2"):
        ms = _reference_times(networks.load(name), folder / "m.onnx")
        yield (
            name,
            *(f"{ms[key]:.1f} ms" for key in ("numpy", "onnxruntime")),
            f"{ms['numpy'] / ms['onnxruntime']:.1f}×",
            f"{ms['onnx']:.0f} ms",
            f"{ms['onnx'] / ms['numpy']:.1f}×",
        )


def _reference_times(network, path):
    feeds = random_inputs(network.graph, 1, np.random.default_rng(1))
    network.compile(path, random_weights=True)
    evaluator = ReferenceEvaluator(str(path))
    ours, runtime = (
        network.session(random_weights=True, backend=each) for each in ("numpy", "onnxruntime")
    )
    calls = {"numpy": lambda: ours(**feeds), "onnxruntime": lambda: runtime(**feeds)}
    return in_turns(calls | {"onnx": lambda: evaluator.run(None, feeds)}, turns=5)


def depth(folder, only):
    yield "command", "1,000 layers", "10,000 layers", "×"
    pair = "  - conv: {channels: 4, kernel: 3, padding: same}\n  - relu\n"
    for layers in (1_000, 10_000):
        (folder / f"{layers}.yaml").write_text(
            f"weights: {layers}.safetensors\ninput: [4, 8, 8]\nlayers:\n" + pair * (layers // 2)
        )
        # At unit scale, so deep a network amplifies rounding until no two results agree.
        weights = random_weights(convspec.load(folder / f"{layers}.yaml").graph)
        save_file(
            {name: array / 2 for name, array in weights.items()}, folder / f"{layers}.safetensors"
        )
    np.save(folder / "x.npy", np.ones((4, 8, 8), np.float32))
    options = {
        "check": [],
        "summary": [],
        "sizes": [],
        "torch": [],
        "draw": ["-o", folder / "d.svg"],
        "report": ["-o", folder / "r.html"],
        "compile": ["-o", folder / "m.onnx"],
        "run": [folder / "x.npy"],
        "verify": [],
        "bench": ["--seconds", 0.1],
    }
    for command in only or options:
        small, large = (
            _convspec(command, folder / f"{layers}.yaml", *options[command], runs=1)[0]
            for layers in (1_000, 10_000)
        )
        yield f"`{command}`", f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}"
