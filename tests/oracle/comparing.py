"""Holding convspec's back ends to the reference."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import convspec
from tests.oracle.reference import Reference

FLOAT32_TOLERANCE = 1e-4


def flat_spec(shape, *layers):
    """A chain of `(kind, options)` as a spec that the reference runs. Layer i is `n{i}`."""
    named = [{kind: {"name": f"n{i}"} | options} for i, (kind, options) in enumerate(layers)]
    return {"inputs": {"x": {"shape": shape}}, "layers": named, "outputs": [f"n{len(named) - 1}"]}


def assert_close(actual, expected, tolerance=FLOAT32_TOLERANCE, what=""):
    """Outputs by name, to a share of each one's largest value. Infinities must be equal."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        wanted = np.asarray(wanted)
        assert actual[name].shape == wanted.shape, f"{what}: the shape of {name}"
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.1)
        np.testing.assert_allclose(
            actual[name], wanted, 0, tolerance * largest, equal_nan=False, err_msg=f"{what}: {name}"
        )


def checked_model(net, weights, **options):
    """The compiled model's bytes, once ONNX's checker and strict shape inference pass it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        net.compile(path, weights=weights or None, **options)
        model = path.read_bytes()
    onnx.checker.check_model(model, full_check=True)
    onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True, data_prop=True)
    return model


def onnxruntime_runner(model, optimize):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda arrays: dict(zip(names, session.run(None, arrays), strict=True))


def numpy_runner(net, weights, dtype):
    session = net.session(weights or None, backend="numpy", dtype=dtype)

    def run(arrays):
        results = session(**arrays)
        results = results if isinstance(results, dict) else {next(iter(net.graph.outputs)): results}
        assert all(result.dtype == dtype for result in results.values())
        return results

    return run


class BackEnds:
    """One spec, compiled once, on every back end, with the reference's weights."""

    def __init__(self, spec, **compile_options):
        self.reference = Reference(spec)
        self.declared = self.reference.trace(self.reference.sample(1))
        self.net = convspec.load(spec)
        weights = self.reference.weights
        self.model = checked_model(self.net, weights, **compile_options)
        # PyTorch resizes in float32.
        exact = FLOAT32_TOLERANCE if any("upsample" in each for each in spec["layers"]) else 1e-10
        self.runners = {
            "NumPy in float64": (numpy_runner(self.net, weights, "float64"), exact),
            "NumPy in float32": (numpy_runner(self.net, weights, "float32"), FLOAT32_TOLERANCE),
            "plain onnxruntime": (onnxruntime_runner(self.model, False), FLOAT32_TOLERANCE),
            "optimised onnxruntime": (onnxruntime_runner(self.model, True), FLOAT32_TOLERANCE),
        }

    def assert_match_pytorch(self, inputs=None):
        inputs = inputs or self.reference.sample()
        expected, arrays = self.reference(inputs), {name: x.numpy() for name, x in inputs.items()}
        for what, (run, tolerance) in self.runners.items():
            assert_close(run(arrays), expected, tolerance, what)
