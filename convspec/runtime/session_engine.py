"""onnxruntime as a session uses it: from several threads, and in other processes."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

from convspec.diagnostics import error
from convspec.runtime.engine import Engine, Provider
from convspec.support.machine import default_threads

#: A larger model is not loaded a second time.
_SMALL_MODEL_BYTES = 2**28


class SessionEngine(Engine):
    dtype = "float32"

    def __init__(
        self,
        model: Path | bytes,
        provider: Provider = "cpu",
        *,
        threads: int | None = None,
        profile: Path | None = None,
    ) -> None:
        super().__init__(model, provider, threads=threads, profile=profile)
        self.threads = int(threads or default_threads())
        self._model = model.absolute() if isinstance(model, Path) else model
        self._asked_threads = threads
        self._version = _version_of(self._model)

    @cached_property
    def single_threaded(self) -> "SessionEngine":
        """For several callers at once. A core that has a sample to itself waits for no other."""
        size = len(self._model) if isinstance(self._model, bytes) else self._version[0]
        if self.provider != "cpu" or size > _SMALL_MODEL_BYTES or not self._is_unchanged:
            return self
        return SessionEngine(self._model, threads=1)

    @property
    def _is_unchanged(self) -> bool:
        return _version_of(self._model) == self._version

    def __reduce__(self) -> tuple[Any, ...]:
        """The model goes along, since another machine may lack the file. One with external data is
        too large for that, and goes by its path."""
        if not self._is_unchanged:
            help = "compile it to a file, and open that with `open_model`"
            raise error("bad-model", "the session's model file has changed or gone", help)
        model = self._model
        if isinstance(model, Path) and not _has_external_data(model):
            model = model.read_bytes()
        return partial(SessionEngine, threads=self._asked_threads), (model, self.provider)


def _version_of(model: Path | bytes) -> tuple[int, ...]:
    if isinstance(model, bytes) or not model.is_file():
        return 0, 0
    return model.stat().st_size, model.stat().st_mtime_ns


def _has_external_data(path: Path) -> bool:
    import onnx

    graph = onnx.load(path, "protobuf", load_external_data=False).graph
    return any(tensor.external_data for tensor in graph.initializer)
