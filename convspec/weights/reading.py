"""Reading tensors by name from a file, the Hugging Face Hub, or a mapping."""

import argparse
import os
import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices
from convspec.support import extras
from convspec.support.capacity import need_memory
from convspec.support.files import PathLike
from convspec.weights import hub

WeightsSource: TypeAlias = PathLike | Mapping[str, Any]
_WRAPPERS = ("state_dict", "model_state_dict", "model", "net")


def read(source: WeightsSource) -> dict[str, Any]:
    """The tensors as saved, taken out of a training checkpoint if they are in one."""
    found: Any = source
    if isinstance(source, str | os.PathLike):
        address = hub.address_of(source)
        found = _read_file(hub.fetch_weights(address) if address else Path(source))
    while isinstance(found, Mapping) and (
        inner := [key for key in _WRAPPERS if isinstance(found.get(key), Mapping)]
    ):
        if len(inner) > 1:
            message = f"the checkpoint has weights under {choices(inner, 'and')}"
            raise error("bad-weights", message, "save the one that is meant on its own")
        found = found[inner[0]]
    if not isinstance(found, Mapping):
        message = f"weights are tensors by name, not a {type(found).__name__}"
        raise error("bad-weights", message, "pass or save `model.state_dict()`")
    return {str(key): value for key, value in found.items()}


def to_numpy(value: Any) -> Any:
    """A PyTorch tensor as an array; NumPy has no bfloat16. Anything else stays as it is."""
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu()
    return (
        tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor
    ).numpy()


def _read_file(path: Path) -> Any:
    readers = {".safetensors": _read_safetensors, ".npz": read_npz}
    reader = (readers | dict.fromkeys((".pt", ".pth", ".tar", ".bin", ".ckpt"), _read_torch)).get(
        path.suffix.lower()
    )
    if not os.path.isfile(path):
        raise error("bad-weights", f"there is no weights file {path}")
    if not reader:
        help = (
            "weights are read from .safetensors, .npz, .pt and .pth files, and from hf://OWNER/REPO"
        )
        raise error("bad-weights", f"{path} is not a weights file", help)
    need_memory(2 * path.stat().st_size, f"reading {path}")
    try:
        return reader(path)
    except SpecError:
        raise
    except Exception as problem:  # Each library has its own ways to fail on a damaged file.
        message = f"cannot read {path}: it is damaged, or not a {path.suffix} file"
        raise error("bad-weights", message, notes=str(problem).splitlines()[:1]) from None


def _read_safetensors(path: Path) -> Any:
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
    from safetensors.numpy import load_file

    return load_file(path)


def read_npz(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as packed:
        need_memory(sum(each.file_size for each in packed.infolist()), f"reading {path}")
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def _read_torch(path: Path) -> Any:
    torch = extras.need("torch", "torch", f"reading a {path.suffix} file")
    try:
        with torch.serialization.safe_globals(_inert_types()):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as problem:
        message = f"{path} is not a file of plain tensors, and loading anything else could run code"
        help = "save the weights alone, with `torch.save(model.state_dict(), …)`"
        notes = [f"it holds a {name}" for name in re.findall(r"GLOBAL (\S+)", str(problem))[:1]]
        raise error("bad-weights", message, help, notes=notes) from None


def _inert_types() -> list[Any]:
    """What training scripts save beside the weights: their arguments, and NumPy's numbers."""
    dtypes = [type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")]
    return [argparse.Namespace, np.dtype, np.float64(0).__reduce__()[0], *dtypes]
