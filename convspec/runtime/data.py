"""From the files that `run` is given to samples, one at a time."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convspec.backends.arrays import Array
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices
from convspec.files import PathLike
from convspec.runtime import feeds, images
from convspec.runtime.signature import Signature
from convspec.weights.reading import read_npz

_ARRAYS = (".npy", ".npz")


class Samples(NamedTuple):
    """One file's samples, with a batch axis. `note` says how an image was made to fit."""

    name: str
    arrays: dict[str, Array]
    note: str | None = None


def list_sources(data: Sequence[PathLike], signature: Signature) -> list[tuple[Path, ...]]:
    """The files in order. For several inputs, those that are not .npz go in sets, one for each."""
    files = [file for each in data for file in _files_in(Path(each))]
    inputs = len(signature.inputs)
    if inputs == 1 or all(file.suffix.lower() == ".npz" for file in files):
        return [(file,) for file in files]
    if len(data) != inputs or len(files) != inputs:
        help = "give a .npz file with an array for each, or one file for each in that order"
        raise error("bad-data", f"the model takes {choices(signature.inputs, 'and')}", help)
    return [tuple(files)]


def read_samples(source: tuple[Path, ...], signature: Signature) -> Samples:
    name, given, note = " + ".join(map(str, source)), {}, None
    for path, (input_name, port) in zip(source, signature.inputs.items(), strict=False):
        if path.suffix.lower() not in _ARRAYS:
            given[input_name], note = images.read_image(path, port)
        elif isinstance(arrays := _read_arrays(path), dict) and len(arrays) * len(
            signature.inputs
        ) != len(source):
            given |= arrays
        else:
            given[input_name] = next(iter(arrays.values())) if isinstance(arrays, dict) else arrays
    try:
        return Samples(name, feeds.batched(signature, given)[0], note)
    except SpecError as problem:
        raise in_file(name, problem) from None


def in_file(name: str, problem: SpecError) -> SpecError:
    return SpecError(
        each._replace(message=f"{name}: {each.message}") for each in problem.diagnostics
    )


def _files_in(path: Path) -> list[Path]:
    if not os.path.isdir(path):
        return [path]
    files = sorted(_walk(path))
    if not files:
        raise error("bad-data", f"there are no images or arrays in {path}")
    return files


def _walk(top: Path) -> Iterator[Path]:
    """Hidden files, and files of other types, are not data."""
    for folder, inner, names in os.walk(top):
        inner[:] = [name for name in inner if not name.startswith(".")]
        for name in names:
            suffix = os.path.splitext(name)[1].lower()
            if not name.startswith(".") and (suffix in images.SUFFIXES or suffix in _ARRAYS):
                yield Path(folder, name)


def _read_arrays(path: Path) -> Array | dict[str, Array]:
    try:
        return (
            read_npz(path)
            if path.suffix.lower() == ".npz"
            else np.lib.format.open_memmap(path, mode="r")
        )
    except SpecError:
        raise
    except Exception as problem:  # NumPy and zipfile have many ways to fail on a damaged file.
        reason = (
            getattr(problem, "strerror", None)
            or f"it is damaged, or not a {path.suffix} file of numbers"
        )
        raise error("bad-data", f"cannot read {path}: {reason}") from None
