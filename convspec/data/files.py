"""Finding the data files in folders, and reading arrays."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from convspec.data import audio, decoding
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import count
from convspec.support.arrays import Array
from convspec.weights.reading import read_npz

ARRAY_SUFFIXES = frozenset((".npy", ".npz"))
DATA_SUFFIXES = ARRAY_SUFFIXES | audio.SUFFIXES | decoding.SUFFIXES


def files_in(path: Path, note: Callable[[str], None]) -> list[Path]:
    """A file as it is, or a folder's images, sounds and arrays, in depth and in name order."""
    if not os.path.isdir(path):
        return [path]
    found = sorted(_walk(path))
    files = [each for each in found if each.suffix.lower() in DATA_SUFFIXES]
    if others := [each for each in found if each.suffix.lower() not in DATA_SUFFIXES]:
        note(f"passed over {count(len(others), 'file')} of other types, such as {others[0]}")
    if not files:
        raise error("bad-data", f"there are no images, sounds or arrays in {path}")
    return files


def _walk(top: Path) -> Iterator[Path]:
    """Every file that is not hidden."""

    def refuse(problem: OSError) -> None:
        raise error("bad-data", f"cannot read the folder {problem.filename}: {problem.strerror}")

    for folder, inner, names in os.walk(top, onerror=refuse, followlinks=True):
        # A link to a folder that is already being walked would never end.
        above = {each.resolve() for each in (Path(folder), *Path(folder).parents)}
        inner[:] = [
            name
            for name in inner
            if not name.startswith(".") and Path(folder, name).resolve() not in above
        ]
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def read_arrays(path: Path) -> Array | dict[str, Array]:
    """A .npz file's arrays by name, or a .npy file's, which stays on disk."""
    try:
        if path.suffix.lower() == ".npz":
            return read_npz(path)
        return np.lib.format.open_memmap(path, mode="r")
    except SpecError:
        raise
    except Exception as problem:  # NumPy and zipfile have many ways to fail on a damaged file.
        if reason := getattr(problem, "strerror", None):
            raise error("bad-data", f"cannot read it: {reason}") from None
        raise error("bad-data", f"it is damaged, or not a {path.suffix} file of numbers") from None
