"""An int8 model gives the same answers on a processor without VNNI, which QEMU stands in for."""

import platform
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import convspec
from convspec.weights.initialise import random_weights
from tests.compiler.quantise.support import conv, rms_error
from tests.support import network

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="QEMU runs this Python")
_RUN = """
import sys, numpy, onnxruntime
x = numpy.load(sys.argv[1])
for path in sys.argv[2:]:
    numpy.save(path + ".npy", onnxruntime.InferenceSession(path).run(None, {"input": x})[0])
"""


def with_large_pairs(path, output):
    """The same float weights, from larger integers with no bound on pairs."""
    model = onnx.load(path)
    tensors = {each.name: each for each in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in ("b.weight", "b.bias"):
            codes, scales = (numpy_helper.to_array(tensors[each]) for each in node.input[:2])
            larger = np.clip(
                np.rint(1.9 * codes), *((-127, 127) if codes.ndim > 1 else (None, 2**31))
            )
            for name, array in zip(
                node.input[:2], (larger.astype(codes.dtype), scales / np.float32(1.9)), strict=True
            ):
                tensors[name].CopyFrom(numpy_helper.from_array(array, name))
    onnx.save(model, output)


def test_haswell_gives_the_same_answers(tmp_path):
    layers = [conv(32, stride=2, activation="relu"), conv(15, name="b", activation="hard_swish")]
    layers += [{"conv_transpose": {"channels": 16, "kernel": 2, "stride": 2}}, conv(groups=16)]
    net = network(
        {"shape": [3, 16, 16], "mean": 0.2, "std": 0.3}, *layers, "flatten", {"linear": 10}
    )
    weights = dict(random_weights(net.graph))
    # Large codes times large weights of one sign are what overflows.
    weights["0.bias"] = weights["0.bias"] + 12
    weights["b.weight"] = np.full_like(weights["b.weight"], 0.004) + weights["b.weight"] / 1000
    x = np.random.default_rng(0).random((40, 3, 16, 16), np.float32)
    paths = [tmp_path / f"{name}.onnx" for name in ("ours", "unbounded")]
    net.compile(paths[0], weights=weights, precision="int8", calibrate=x[8:], tolerance=1)
    with_large_pairs(*paths)
    np.save(tmp_path / "x.npy", x[:8])
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", _RUN, tmp_path / "x.npy"]
    subprocess.run([*command, *paths], check=True, capture_output=True)
    ours, unbounded = (np.load(f"{path}.npy") for path in paths)
    expected = net.session(weights)(x[:8])
    assert rms_error(ours, convspec.open_model(paths[0])(x[:8])) < 1e-3
    assert rms_error(ours, expected) < 0.02
    assert rms_error(unbounded, expected) > 0.1
