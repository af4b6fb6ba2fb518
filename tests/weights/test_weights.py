"""Weights as people save them."""

import subprocess
import sys
from argparse import Namespace

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from convspec.weights.initialise import random_inputs, random_weights
from tests.support import EXAMPLES, errors_of, example, network, relative_error

NET = network([2], {"linear": {"name": "fc", "features": 2}})
SAVED = {
    "fc.weight": np.array([[1, 2], [3, 4]], np.float32),
    "fc.bias": np.array([0.5, -1], np.float32),
}


def answer(weights):
    return NET.session(weights)([1.0, 10.0]).tolist()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_safetensors(dtype, tmp_path):
    save_file(
        {name: array.astype(dtype) for name, array in SAVED.items()}, tmp_path / "W.SAFETENSORS"
    )
    assert answer(tmp_path / "W.SAFETENSORS") == [21.5, 42]


@pytest.mark.parametrize("prefix", ["", "module.", "model.", "_orig_mod.", "module._orig_mod."])
def test_prefixes(prefix, tmp_path):
    extra = {"bn.num_batches_tracked": np.array(7)}
    np.savez(
        tmp_path / "w.npz", **{prefix + name: array for name, array in (SAVED | extra).items()}
    )
    assert answer(tmp_path / "w.npz") == [21.5, 42]


def test_a_layer_that_is_really_named_model_keeps_its_prefix():
    net = network(
        [2], {"sequence": {"name": "model", "layers": [{"linear": {"name": "fc", "features": 2}}]}}
    )
    assert net.session({f"module.model.{name}": array for name, array in SAVED.items()})(
        [1.0, 10.0]
    ).tolist() == [21.5, 42]


@pytest.mark.parametrize("wrapper", [None, "state_dict", "model"])
def test_pytorch_checkpoints(wrapper, tmp_path):
    tensors = {name: torch.from_numpy(array).bfloat16() for name, array in SAVED.items()}
    torch.save(
        {wrapper: tensors, "best": np.float64(0.9), "args": Namespace(rate=1)}
        if wrapper
        else tensors,
        tmp_path / "w.pth",
    )
    assert answer(tmp_path / "w.pth") == answer(tensors) == [21.5, 42]


def test_a_pickle_never_runs(tmp_path):

    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"fc.weight": Trap()}, tmp_path / "w.pt")
    np.savez(tmp_path / "w.npz", **{"fc.weight": np.array([Trap()])})
    for name in ("w.pt", "w.npz"):
        assert errors_of(answer, tmp_path / name)[0].code == "bad-weights"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", [".safetensors", ".npz", ".pt", ".onnx"])
@pytest.mark.parametrize("content", [b"", b"not weights at all", b"PK\x03\x04" + bytes(40)])
def test_a_foreign_or_truncated_file(suffix, content, tmp_path):
    (tmp_path / f"w{suffix}").write_bytes(content)
    assert errors_of(answer, tmp_path / f"w{suffix}")[0].code in ("bad-weights", "missing-extra")


def test_compiling_from_a_local_file_imports_nothing_for_other_sources_or_for_errors(tmp_path):
    script = """
import sys
from convspec.cli import execute
assert execute(["compile", sys.argv[1], "-o", sys.argv[2]]) == 0
print(*sys.modules)
"""
    command = [sys.executable, "-c", script, EXAMPLES / "digits.yaml", tmp_path / "net.onnx"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "convspec.weights.reading" in loaded
    needless = ("advice", "hub", "initialise", "picking", "torch_files")
    assert not loaded & {f"convspec.weights.{name}" for name in needless}


def test_everything_wrong_is_listed_together():
    errors = errors_of(answer, {"fc.weight": np.ones((3, 2)), "other": np.ones(1)})
    text = "\n".join(map(str, errors))
    assert all(part in text for part in ("missing: `fc.bias`", "unexpected: `other`", "is 3×2"))
    assert all(each.line for each in errors)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_values_that_are_not_finite(value):
    assert (
        "NaN or infinite" in errors_of(answer, SAVED | {"fc.bias": np.array([0, value])})[0].message
    )


def test_a_mismatch_says_what_size_the_weights_were_trained_for():
    layers = [
        {
            "conv": {
                "repeat": 4,
                "channels": 2,
                "kernel": 3,
                "stride": 2,
                "padding": 1,
                "activation": "relu",
            }
        },
        "flatten",
        {"linear": 2},
    ]
    trained = random_weights(network([3, 112, 112], *layers).graph)
    (error,) = errors_of(network([3, 224, 224], *layers).check, weights=trained)
    assert error.help == "this linear layer was trained for inputs of 97 to 112"


def test_a_cut_network_takes_the_whole_checkpoint():
    weights = random_weights(example("lenet5").graph)
    assert example("lenet5", outputs="s2").session(weights)(np.ones((1, 32, 32))).shape == (
        6,
        14,
        14,
    )


@pytest.mark.parametrize("name", ["efficientnet_b0", "resnet50", "densenet121"])
def test_random_weights_keep_the_output_alive(name):
    net = example(name, input="3x64x64")
    weights = random_weights(net.graph)
    batch = random_inputs(net.graph, 2, np.random.default_rng(5))["input"]
    first, second = net.session(weights)(batch)
    assert 0.3 < first.std() < 3
    assert relative_error(first, second) > 0.01
    assert not np.array_equal(
        *(next(iter(each.values())) for each in (weights, random_weights(net.graph, 1)))
    )
