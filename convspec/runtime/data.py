"""From the files that `run` is given to samples, one at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices, count
from convspec.runtime import feeds, images
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array
from convspec.support.files import PathLike
from convspec.weights.reading import read_npz

_ARRAYS = (".npy", ".npz")
_DATA = images.SUFFIXES.union(_ARRAYS)


class Samples(NamedTuple):
    """One file's samples, with a batch axis. `note` says how an image was made to fit."""

    arrays: dict[str, Array]
    note: str | None = None


def list_sources(
    data: Sequence[PathLike], signature: Signature, note: Callable[[str], None]
) -> list[tuple[Path, ...]]:
    """The files in order. For several inputs, those that are not .npz go in sets, one for each."""
    files = [file for each in data for file in _files_in(Path(each), note)]
    inputs = len(signature.inputs)
    if inputs == 1 or all(file.suffix.lower() == ".npz" for file in files):
        return [(file,) for file in files]
    if len(data) != inputs or len(files) != inputs:
        help = "give a .npz file with an array for each, or one file for each in that order"
        raise error("bad-data", f"the model takes {choices(signature.inputs, 'and')}", help)
    return [tuple(files)]


def read_samples(source: tuple[Path, ...], signature: Signature) -> Samples:
    given, note = {}, None
    for path, (input_name, port) in zip(source, signature.inputs.items(), strict=False):
        if path.suffix.lower() not in _ARRAYS:
            given[input_name], note = images.read_image(path, port)
        elif not isinstance(arrays := _read_arrays(path), dict):
            given[input_name] = arrays
        elif len(arrays) == len(signature.inputs) == 1:
            # With one array and one input, the name does not matter.
            (given[input_name],) = arrays.values()
        else:
            given |= arrays
    return Samples(feeds.batched(signature, given)[0], note)


def _files_in(path: Path, note: Callable[[str], None]) -> list[Path]:
    if not os.path.isdir(path):
        return [path]
    found = sorted(_walk(path))
    files = [each for each in found if each.suffix.lower() in _DATA]
    if others := sorted(set(found) - set(files)):
        note(f"passed over {count(len(others), 'file')} of other types, such as {others[0]}")
    if not files:
        raise error("bad-data", f"there are no images or arrays in {path}")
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
