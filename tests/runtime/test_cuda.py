"""The CUDA provider never falls back in silence. Only the last test needs a GPU."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import onnxruntime
import pytest

from convspec.runtime import cuda
from convspec.runtime.engine import Engine
from tests.support import errors_of, example

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


@pytest.fixture
def opened(monkeypatch):
    """Stands in for InferenceSession on a machine with a GPU."""
    opener = MagicMock()
    opener.return_value.get_providers.return_value = [CUDA, CPU]
    opener.return_value.get_outputs.return_value = [SimpleNamespace(name="y")]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "InferenceSession", opener)
    return opener


def on_cpu(op_type):
    return [
        SimpleNamespace(
            ep_name=CPU, get_nodes=lambda: [SimpleNamespace(name="stem", op_type=op_type)]
        )
    ]


def test_a_provider_that_did_not_start(opened):
    opened.return_value.get_providers.return_value = [CPU]
    (error,) = errors_of(Engine, b"", "cuda")
    assert (error.code, "onnxruntime-gpu" in error.help) == ("provider-unavailable", True)


def test_libraries_that_do_not_load(opened):
    opened.side_effect = RuntimeError("libcudnn.so.9: cannot open")
    assert "libcudnn" in errors_of(Engine, b"", "cuda")[0].notes[0]


def cuda_failure(words):
    return RuntimeError(f"CudaCall(ERRTYPE) [with T = cudaError] {words} ; GPU=-1 ; " + "at " * 200)


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        (
            "CUDA failure 35: CUDA driver version is insufficient for CUDA runtime version",
            "too old",
        ),
        ("CUDA failure 100: no CUDA-capable device is detected", "sees no GPU"),
    ],
)
def test_a_driver_that_fails(said, cause, opened):
    opened.side_effect = cuda_failure(said)
    (error,) = errors_of(Engine, b"", "cuda")
    assert (cause in error.message, error.notes, "pip" in error.help) == (True, (said,), False)


@pytest.mark.parametrize(
    ("said", "code", "cause"),
    [
        ("NOT_IMPLEMENTED : cuDNN is unavailable or disabled", "provider-unavailable", "cuDNN"),
        ("CUDA failure 209: no kernel image is available", "provider-unavailable", "model of GPU"),
        ("CUDA failure 2: out of memory", "out-of-memory", "GPU"),
        ("INVALID_ARGUMENT : Got invalid dimensions", "bad-data", "this input"),
    ],
)
def test_a_failure_that_shows_only_when_the_model_runs(said, code, cause, opened):
    opened.return_value.run_with_iobinding.side_effect = cuda_failure(said)
    (error,) = errors_of(Engine(b"", "cuda"), {"x": np.ones(1)})
    assert (error.code, cause in error.message) == (code, True)


def test_a_damaged_model_is_not_the_providers_fault(opened):
    opened.side_effect = RuntimeError("INVALID_PROTOBUF : Protobuf parsing failed.")
    (error,) = errors_of(Engine, b"", "cuda")
    assert (error.code, error.help) == ("bad-model", None)


def test_what_preloading_says_is_a_note_and_no_output(opened, monkeypatch, capsys):
    said = "Failed to load libcublas.so.13: cannot open shared object file"
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print(said))
    opened.return_value.get_providers.return_value = [CPU]
    assert errors_of(Engine, b"", "cuda")[0].notes == (said,)
    assert capsys.readouterr().out == ""


def test_bench_gives_no_launch_times_as_layer_times(monkeypatch):
    monkeypatch.setattr(cuda, "check_build", lambda: None)
    monkeypatch.setattr(
        cuda, "open_session", lambda source, *_: onnxruntime.InferenceSession(source)
    )
    monkeypatch.setattr(Engine, "_run_bound", lambda self, feeds: self.session.run(None, feeds))
    result = example("lenet5").bench(provider="cuda", seconds=0)
    assert (result.layers, "CPU only" in str(result)) == ({}, True)


def test_work_that_is_left_to_the_cpu(opened):
    opened.return_value.get_provider_graph_assignment_info.return_value = on_cpu("Conv")
    assert "`stem`" in errors_of(Engine, b"", "cuda")[0].message


def test_settings_and_io_binding(opened):
    session = opened.return_value
    session.get_provider_graph_assignment_info.return_value = on_cpu("Shape")
    session.io_binding.return_value.copy_outputs_to_cpu.return_value = ["result"]
    assert Engine(b"", "cuda", exact=True)({"x": np.ones(1)}) == {"y": "result"}
    assert opened.call_args.args[2] == [(CUDA, {"use_tf32": "0"})]
    assert opened.call_args.kwargs == {"enable_fallback": 0}
    session.run.assert_not_called()


@pytest.mark.skipif(
    CUDA not in onnxruntime.get_available_providers(),
    reason="onnxruntime has no CUDA provider here",
)
@pytest.mark.parametrize("name", ["resnet18", "unet", "text_cnn"])
def test_on_a_gpu(name):
    assert (
        max(example(name).verify(random_weights=True, provider="cuda").differences.values()) < 1e-4
    )
