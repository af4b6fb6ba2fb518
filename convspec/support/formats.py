"""Telling what a file is from how it starts, so that a message can name it."""

import re
from pathlib import Path

_STARTS = {
    rb"version https://git-lfs": "a Git LFS pointer",
    rb"(?i)\s*<(!doctype html|html)": "a web page",
    rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]": "an ONNX model",
    rb'(?s).{4}\0{4}\{\s*"': "a safetensors file",
    rb"(?s)PK\x03\x04.{26}[^\0]*?(data|constants)\.pkl|\x80\x02\x8a\x0al\xfc": "a PyTorch file",
    rb"(?s)PK\x03\x04.{26}[^\0]*?\.npy": "a NumPy archive",
    rb"PK\x03\x04": "a zip archive",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x89HDF": "an HDF5 file, such as Keras saves",
    rb"(?s).\0\0\0TFL3": "a TensorFlow Lite model",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*": "an image",
    rb"\x1f\x8b": "a gzip archive",
}
_HELP = {
    "a Git LFS pointer": "fetch the file that it stands for, with `git lfs pull`",
    "a web page": "the download gave the page about the file; fetch the raw file",
    "an ONNX model": "`convspec import MODEL.onnx -o SPEC` turns it into a spec and its weights",
}
_LONGEST_START = 300


def format_of(start: bytes) -> str | None:
    """What a file that starts with these bytes is, with its article."""
    start = start[:_LONGEST_START]
    return next((name for pattern, name in _STARTS.items() if re.match(pattern, start)), None)


def format_of_file(path: Path) -> str | None:
    with path.open("rb") as file:
        return format_of(file.read(_LONGEST_START))


def help_for(format: str | None) -> str | None:
    return _HELP.get(format or "")
