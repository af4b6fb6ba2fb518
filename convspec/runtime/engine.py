"""onnxruntime, on the provider that was asked for and no other."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import onnxruntime

from convspec.diagnostics import SpecError, error
from convspec.language.fields import optional_count
from convspec.runtime import cuda
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory
from convspec.support.machine import default_threads

Provider = Literal["cpu", "cuda"]
_FATAL_ONLY = 4

if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
    # For a program that loaded onnxruntime before convspec could set the variable.
    onnxruntime.disable_telemetry_events()


class Engine:
    """A loaded model. `exact` turns TF32 off. `profile` is a path prefix for a profile, and
    `data_folder` holds the external data of a model that is given as bytes. Without
    `keep_memory`, a run gives its tensors' memory back."""

    def __init__(
        self,
        model: Path | bytes,
        provider: Provider = "cpu",
        *,
        threads: int | None = None,
        exact: bool = False,
        optimize: bool = True,
        keep_memory: bool = True,
        profile: Path | None = None,
        data_folder: Path | None = None,
    ) -> None:
        self.provider = provider
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        # Left to choose, onnxruntime takes every core of the machine, and pins a worker to each.
        threads = optional_count(threads, "number of threads") or default_threads()
        options.intra_op_num_threads = threads
        options.enable_cpu_mem_arena = keep_memory
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if profile:
            options.enable_profiling, options.profile_file_prefix = True, str(profile)
        if data_folder:
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, str(data_folder.absolute()))
        what = "the model"
        if isinstance(model, Path):
            what = str(model)
            if not os.path.isfile(model):
                raise error("bad-model", f"there is no model file {model}")
            need_memory(2 * model.stat().st_size, f"loading {model}")
        source = model if isinstance(model, bytes) else str(model)
        if provider == "cuda":
            self.session = _on_cuda(source, options, exact, what)
        else:
            self.session = _on_cpu(source, options, what)
        self.names = [output.name for output in self.session.get_outputs()]

    def __call__(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        on_cuda = self.provider == "cuda"
        with _explained("bad-data", "onnxruntime could not run the model on this input", on_cuda):
            values = self._run_bound(feeds) if on_cuda else self.session.run(None, feeds)
        return dict(zip(self.names, values, strict=True))

    def _run_bound(self, feeds: Mapping[str, Array]) -> Any:
        binding = self.session.io_binding()
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        for name in self.names:
            binding.bind_output(name, "cuda")
        self.session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()


def check_provider(provider: str) -> None:
    """Quick, so that a missing provider is reported before any model is built."""
    if provider not in ("cpu", "cuda"):
        raise error("bad-value", f"the provider is `cpu` or `cuda`, not `{provider}`")
    if provider == "cuda":
        cuda.check_build()


def _on_cpu(source: str | bytes, options: Any, what: str) -> Any:
    message = f"onnxruntime cannot load {what}: it is damaged, or not ONNX that it supports"
    with _explained("bad-model", message):
        return onnxruntime.InferenceSession(
            source, options, ["CPUExecutionProvider"], enable_fallback=0
        )


def _on_cuda(source: str | bytes, options: Any, exact: bool, what: str) -> Any:
    with _explained("provider-unavailable", f"onnxruntime cannot load {what} on CUDA", True):
        try:
            return cuda.open_session(source, options, exact)
        except Exception as problem:
            if not isinstance(problem, SpecError) and not cuda.known_cause(str(problem)):
                # If the CPU cannot load it either, the fault is the model's.
                _on_cpu(source, options, what)
            raise


@contextmanager
def _explained(code: str, message: str, on_cuda: bool = False) -> Iterator[None]:
    try:
        yield
    except SpecError:
        raise
    except Exception as problem:  # onnxruntime's errors have no common base.
        known = cuda.known_cause(str(problem)) if on_cuda else None
        raise known or error(code, message, notes=[" ".join(str(problem).split())[-400:]]) from None
