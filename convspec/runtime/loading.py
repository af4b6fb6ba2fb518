"""Handing a model that is in memory to onnxruntime."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from convspec.backends.onnx import saving
from convspec.backends.onnx.model import Model
from convspec.runtime.engine import Provider
from convspec.runtime.session_engine import SessionEngine


def engine_for(
    model: Model,
    provider: Provider = "cpu",
    threads: int | None = None,
    profile: Path | None = None,
) -> SessionEngine:
    if saving.fits_one_file(parts := saving.pieces(model)):
        return SessionEngine(b"".join(parts), provider, threads=threads, profile=profile)
    with on_disk(model) as path:
        return SessionEngine(path, provider, threads=threads, profile=profile)


@contextmanager
def on_disk(model: Model) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield saving.save(model, Path(folder, "model.onnx"))[0]
