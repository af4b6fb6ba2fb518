"""Reading what a weights file holds, from a path or from the Hugging Face Hub.

Every `compile` and `run` imports this, so what only one source needs is imported when it is met.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import quoted
from convspec.language.checkpoint import Checkpoint
from convspec.support import formats
from convspec.support.capacity import need_memory

_INDEX = ".index.json"
_FORMATS = {
    ".safetensors": "a safetensors file",
    ".npz": "a NumPy archive",
    **dict.fromkeys((".pt", ".pth", ".tar", ".bin", ".ckpt"), "a PyTorch file"),
}


class Unreadable(NamedTuple):
    """Stands for a tensor of a type that NumPy lacks, which matters only if a layer needs it."""

    dtype: str
    shape: tuple[int, ...]


def read(source: Any) -> Any:
    """A file's contents as they were saved. Anything but a path or an address stays as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    if Checkpoint(source).is_on_hub:
        return _read_from_hub(str(source))
    path = Path(source)
    if not os.path.exists(path):
        from convspec.weights import hub

        meant = hub.address_meant_by(os.fspath(source), tuple(_FORMATS))
        help = meant and f"for a model on the Hugging Face Hub, write `{meant}`"
        raise error("bad-weights", f"there is no weights file {source}", help)
    return _read_whole(path, path.with_name)


def to_numpy(value: Any) -> Any:
    """A PyTorch tensor as an array; NumPy has no bfloat16. Anything else stays as it is."""
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu()
    return (
        tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor
    ).numpy()


def read_npz(path: Path) -> dict[str, Any]:
    import zipfile

    with zipfile.ZipFile(path) as packed:
        need_memory(sum(each.file_size for each in packed.infolist()), f"reading {path}")
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def _read_from_hub(source: str) -> Any:
    from convspec.weights import hub

    address = hub.address_of(source)
    folder = PurePosixPath(address.file or "").parent
    return _read_whole(
        hub.fetch_weights(address),
        lambda name: hub.fetch_weights(address._replace(file=str(folder / name))),
    )


def _read_whole(path: Path, beside: Callable[[str], Path]) -> Any:
    """The file, or else the shards that it lists, which `beside` finds by name."""
    if not path.name.endswith(_INDEX) or not path.is_file():
        return _read_file(path)
    tensors: dict[str, Any] = {}
    for name in _shard_names(path):
        tensors |= _read_file(beside(name))
    return tensors


def _shard_names(index: Path) -> list[str]:
    try:
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        strays = [name for name in names if not name or Path(name).name != name]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise error("bad-weights", f"{index} is not an index of shards") from None
    if strays:
        raise error("bad-weights", f"{index} names {quoted(strays[0])}, which is not beside it")
    return names


def _read_file(path: Path) -> Any:
    if os.path.isdir(path):
        raise error("bad-weights", f"{path} is a folder", "name the weights file in it")
    if not os.path.isfile(path):
        raise error("bad-weights", f"there is no weights file {path}")
    need_memory(2 * path.stat().st_size, f"reading {path}")
    readers: dict[str | None, Callable[[Path], Any]] = {
        "a safetensors file": _read_safetensors,
        "a NumPy archive": read_npz,
        "a PyTorch file": _read_torch,
    }
    try:
        found = formats.format_of_file(path)
        if found in (None, "a zip archive"):
            found = _FORMATS.get(path.suffix.lower(), found)
        if found not in readers:
            what = f"{found}, not a weights file" if found else "not a weights file"
            help = (
                "weights are read from .safetensors, .npz, .pt and .pth files, and hf://OWNER/REPO"
            )
            raise error("bad-weights", f"{path} is {what}", formats.help_for(found) or help)
        return readers[found](path)
    except (SpecError, MemoryError):
        raise
    except PermissionError as problem:
        raise error("bad-weights", f"cannot read {path}: {problem.strerror}") from None
    except Exception as problem:  # Each library has its own ways to fail on a damaged file.
        message = f"cannot read {path}: it is damaged, or not a {path.suffix} file"
        raise error("bad-weights", message, notes=str(problem).splitlines()[:1]) from None


def _read_torch(path: Path) -> Any:
    from convspec.weights.torch_files import read_torch

    return read_torch(path)


def _read_safetensors(path: Path) -> dict[str, Any]:
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
    from safetensors import safe_open

    tensors = {}
    with safe_open(path, "numpy") as file:
        for name in file.keys():  # noqa: SIM118  (it is no mapping)
            entry = file.get_slice(name)
            dtype = entry.get_dtype()
            if dtype.startswith(("F8", "F6_", "F4")):
                tensors[name] = Unreadable(f"float{dtype[1:].lower()}", tuple(entry.get_shape()))
            else:
                tensors[name] = file.get_tensor(name)
    return tensors
