"""A run's results as text, predictions, arrays or pictures, written as they come."""

import io
from collections.abc import Iterable
from pathlib import Path

from convspec.diagnostics import error
from convspec.diagnostics.wording import choices
from convspec.runtime.results.array_files import write_arrays
from convspec.runtime.results.picture_files import write_one_picture, write_pictures
from convspec.runtime.results.predictions import as_text, write_csv, write_json
from convspec.runtime.results.result import Note, Result
from convspec.runtime.signature import Signature
from convspec.support.files import whole_or_nothing

__all__ = ["FORMATS", "Note", "Result", "as_text", "write", "write_pictures"]
FORMATS = (".npy", ".npz", ".csv", ".json", ".png")


def write(
    results: Iterable[Result], path: Path, signature: Signature, top: int, note: Note
) -> None:
    """By the path's suffix."""
    suffix = path.suffix.lower()
    if suffix in (".npy", ".png") and len(signature.outputs) > 1:
        message = (
            f"a {suffix} file holds one output, and there are {choices(signature.outputs, 'and')}"
        )
        raise error("cannot-write", message, "write a .npz file, or choose one with `--outputs`")
    with whole_or_nothing(path) as file:
        if suffix in (".npy", ".npz"):
            write_arrays(results, file, path, note)
        elif suffix == ".png":
            write_one_picture(results, file, note)
        else:
            text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
            (write_csv if suffix == ".csv" else write_json)(results, text, signature, top)
            text.detach()
