"""The CUDA provider never falls back in silence. Only the last test needs a GPU."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import onnxruntime
import pytest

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
