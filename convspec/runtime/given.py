"""What a user gives a model, sorted into samples before any of it is read."""

import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from PIL import Image

from convspec.data import audio, decoding
from convspec.data.files import ARRAY_SUFFIXES, files_in
from convspec.data.port import Port
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices
from convspec.runtime.signature import Signature
from convspec.weights.reading import to_numpy

#: A path, a Pillow image or an array for each input, or else one .npz file or mapping for all.
Given: TypeAlias = tuple[Any, ...]


def list_given(
    data: Iterable[Any], signature: Signature, note: Callable[[str], None]
) -> list[Given]:
    """With folders opened. For several inputs, each sample is a tuple, a mapping or a .npz file,
    unless there is just one file, or one folder, for each input."""
    arguments = [_as_path(each) for each in data]
    listed = [files_in(each, note) if isinstance(each, Path) else [each] for each in arguments]
    items = [item for each in listed for item in each]
    if len(signature.inputs) == 1 or all(map(_has_all_inputs, items)):
        return [_as_given(each, signature) for each in items]
    if len(arguments) == len(items) == len(signature.inputs):
        return [tuple(items)]
    if len(arguments) == len(signature.inputs) and all(map(_is_folder, arguments)):
        return _matched_by_name(arguments, listed)
    raise _wrong_count(signature)


def _matched_by_name(folders: Sequence[Path], listed: Sequence[list[Path]]) -> list[Given]:
    """Files belong together if they have one name in their folders, but for the suffix."""
    help = "give each sample one file in each folder, under the same name"
    by_name: list[dict[Path, Path]] = []
    for folder, files in zip(folders, listed, strict=True):
        by_name.append({})
        for file in files:
            first = by_name[-1].setdefault(file.relative_to(folder).with_suffix(""), file)
            if first != file:
                raise error("bad-data", f"{first} and {file} have one name", help)
    every_name = {name: file for files in by_name for name, file in files.items()}
    for folder, named in zip(folders, by_name, strict=True):
        for name, file in every_name.items():
            if name not in named:
                raise error("bad-data", f"{file} has no partner in {folder}", help)
    return [tuple(named[name] for named in by_name) for name in every_name]


def _as_given(item: Any, signature: Signature) -> Given:
    if isinstance(item, Mapping) and item.keys() == signature.inputs.keys():
        item = tuple(item[name] for name in signature.inputs)
    given = tuple(map(_as_path, item)) if isinstance(item, tuple) else (item,)
    is_one_for_all = len(given) == 1 and _has_all_inputs(given[0])
    if len(given) != len(signature.inputs) and not is_one_for_all:
        raise _wrong_count(signature)
    return given


def _wrong_count(signature: Signature) -> SpecError:
    help = "give a .npz file with an array for each, or one file or folder for each in that order"
    return error("bad-data", f"the model takes {choices(signature.inputs, 'and')}", help)


def _has_all_inputs(item: Any) -> bool:
    if isinstance(item, Path):
        return item.suffix.lower() == ".npz"
    return isinstance(item, tuple | Mapping)


def _as_path(value: Any) -> Any:
    return Path(value) if isinstance(value, str | os.PathLike) else value


def _is_folder(item: Any) -> bool:
    return isinstance(item, Path) and os.path.isdir(item)


def flattened(data: Iterable[Any]) -> list[Any]:
    """A Python caller's arguments, each of which may be a list."""
    items: list[Any] = []
    for argument in map(_as_item, data):
        items += map(_as_item, argument) if _is_list(argument) else [argument]
    return items


def items_of(arguments: tuple[Any, ...], signature: Signature) -> tuple[list[Any], bool]:
    """What `predict` or `prepare` was given, and whether that was several samples."""
    if len(arguments) == len(signature.inputs) > 1:
        if all(isinstance(each, tuple | Mapping) for each in arguments):
            return list(arguments), True
        items = [_as_item(each) for each in arguments]
        return (items, True) if any(map(_is_folder, items)) else ([tuple(items)], False)
    items = flattened(arguments)
    if len(arguments) != 1 or _is_list(_as_item(arguments[0])):
        return items, True
    (item,) = items
    is_batch = getattr(item, "ndim", 0) > len(signature.first_input.shape)
    return items, is_batch or _is_folder(item)


def _as_item(value: Any) -> Any:
    if value is None or isinstance(value, bytes | io.IOBase):
        help = "give a path, a Pillow image or an array; `PIL.Image.open` reads an open file"
        raise error("bad-data", f"a {type(value).__name__} is not an input", help)
    return to_numpy(_as_path(value))


def _is_list(value: Any) -> bool:
    """A batch of uint8 pixels is a list of images. Any other array is one item."""
    if isinstance(value, np.ndarray):
        return value.dtype == np.uint8 and value.ndim == 4
    is_one = isinstance(value, Mapping) or hasattr(value, "shape")
    return isinstance(value, Iterable) and not is_one


def medium_of(item: Any, port: Port) -> Literal["image", "audio", "array"]:
    """A file's is in its suffix, or else is what the input takes. In memory, uint8 is pixels."""
    if isinstance(item, Path):
        suffix = item.suffix.lower()
        if suffix in ARRAY_SUFFIXES:
            return "array"
        is_for_sound = len(port.shape) == 2 and suffix not in decoding.SUFFIXES
        return "audio" if suffix in audio.SUFFIXES or is_for_sound else "image"
    if isinstance(item, Image.Image):
        return "image"
    is_pixels = isinstance(item, np.ndarray) and item.dtype == np.uint8 and item.ndim in (2, 3)
    if not is_pixels or len(port.spatial) != 2 or port.vocabulary:
        return "array"
    is_as_the_model_takes = port.dtype == "uint8" and port.fits(item.shape)
    return "array" if is_as_the_model_takes and not port.channels_last else "image"
