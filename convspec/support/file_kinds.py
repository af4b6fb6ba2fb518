"""The kinds of file that convspec writes, and how an existing file is known to be of one."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_START_BYTES = 256


class FileKind(NamedTuple):
    """A file is of this kind if it starts as `start` says, or else has one of the `suffixes` and
    is no `lookalike`: something else that is stored under the same suffix."""

    name: str
    suffixes: tuple[str, ...]
    start: bytes | None = None
    lookalike: Callable[[Path], bool] = lambda _: False

    def includes(self, path: Path) -> bool:
        if self.start and re.match(self.start, _start_of(path), re.DOTALL):
            return True
        return path.suffix.lower() in self.suffixes and not self.lookalike(path)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _is_json(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes()))
    except (ValueError, RecursionError):
        return False


def _is_table(path: Path) -> bool:
    return bool(re.search(rb"[,;\t]", _start_of(path)))


def _is_checkpoint(path: Path) -> bool:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            names = "\n".join(archive.namelist())
    except zipfile.BadZipFile:
        return False
    return bool(re.search(r"(?m)(^|[._/])(weight|bias|kernel|running_mean)(:0)?\.npy$", names))


SPEC = FileKind("a spec", (".yaml", ".yml"), rb"# yaml-language-server: \$schema=convspec")
WEIGHTS = FileKind("a safetensors file", (".safetensors",))
LABELS = FileKind("a list of labels", (".txt",))
MODULE = FileKind("a Python module", (".py",), rb'"""[^\n]*, for PyTorch\.')
MODEL = FileKind("an ONNX model", (".onnx",), rb"\x08.\x12\x08convspec")
SCHEMA = FileKind(
    "convspec's schema", (".json",), rb'\{\s*"\$schema": "[^"]*",\s*"title": "convspec"', _is_json
)
HTML = FileKind("an HTML page", (".html", ".htm"), rb"<!doctype html>")
SVG = FileKind("an SVG picture", (".svg",), rb"<svg")
GIF = FileKind("a GIF picture", (".gif",))
PNG = FileKind("a PNG picture", (".png",))
WAV = FileKind("a WAV file", (".wav",))
NPY = FileKind("an array", (".npy",))
NPZ = FileKind("an archive of results", (".npz",), None, _is_checkpoint)
CSV = FileKind("a table of results", (".csv",), rb"file,output,", _is_table)
JSON = FileKind("a list of results", (".json",), rb'\[\s*\{\s*"file": ', _is_json)

#: What `run` writes, by suffix.
RESULTS = {kind.suffixes[0]: kind for kind in (NPY, NPZ, CSV, JSON, PNG, WAV)}
