"""Reading what `torch.save` wrote, without running any code."""

import pickle
import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

from convspec.diagnostics import SpecError, error
from convspec.support import extras

#: What training scripts save beside the weights. None of it is built: a stand-in takes its place.
_VALUES = {
    "argparse": "Namespace",
    "builtins": "bytes dict float frozenset int list range slice str",
    "datetime": "date datetime timedelta timezone",
    "numpy": "dtype ndarray",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy.core.multiarray": "_reconstruct scalar",
    "omegaconf.base": "ContainerMetadata Metadata",
    "omegaconf.dictconfig": "DictConfig",
    "omegaconf.listconfig": "ListConfig",
    "omegaconf.nodes": "AnyNode BooleanNode FloatNode IntegerNode StringNode",
    "pathlib": "Path PosixPath PurePosixPath PureWindowsPath WindowsPath",
    "pathlib._local": "Path PosixPath PurePosixPath PureWindowsPath WindowsPath",
    "torch.torch_version": "TorchVersion",
    "types": "SimpleNamespace",
    "typing": "Any",
}
_DICTIONARIES = (
    "collections.defaultdict",
    "easydict.EasyDict",
    "lightning.fabric.utilities.data.AttributeDict",
    "lightning_fabric.utilities.data.AttributeDict",
    "pytorch_lightning.utilities.parsing.AttributeDict",
    "yacs.config.CfgNode",
)
_SAVE_ALONE = "save the weights alone, with `torch.save(model.state_dict(), …)`"


class _StandIn:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class _PlainDictionary:
    """PyTorch fills in the items of its own few types of dictionary, and of no other."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


class _PlainList:
    def __new__(cls, *_: object) -> Any:
        return []


def read_torch(path: Path) -> Any:
    _refuse_programs(path)
    torch = extras.need("torch", "torch", f"reading a {path.suffix} file")
    stand_ins: list[tuple[type, str]] = [(_PlainDictionary, name) for name in _DICTIONARIES]
    stand_ins.append((_PlainList, "collections.deque"))
    for module, names in _VALUES.items():
        stand_ins += [(_StandIn, f"{module}.{name}") for name in names.split()]
    try:
        with torch.serialization.safe_globals(stand_ins), path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as problem:
        raise _not_plain(path, str(problem)) from None
    except RuntimeError as problem:
        if "legacy .tar" not in str(problem):
            raise
        message = f"{path} is in PyTorch's first format, and loading that could run code"
        help = "if you trust it, use `torch.save(torch.load(FILE, weights_only=False), …)`"
        raise error("bad-weights", message, help) from None


def _refuse_programs(path: Path) -> None:
    names = []
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = [name.partition("/")[2] for name in archive.namelist()]
    if "constants.pkl" in names:
        message = f"{path} is a TorchScript program, and loading one runs its code"
        help = "if you trust it, use `torch.save(torch.jit.load(FILE).state_dict(), …)`"
        raise error("bad-weights", message, help)


def _not_plain(path: Path, complaint: str) -> SpecError:
    found = re.search(r"GLOBAL (\S+)", complaint)
    if not found and "Unsupported operand" in complaint:
        message = f"cannot read {path}: it is damaged, or not in `torch.save`'s own pickle protocol"
        return error("bad-weights", message, _SAVE_ALONE)
    message = f"{path} is not a file of plain tensors, and loading anything else could run code"
    return error(
        "bad-weights", message, _SAVE_ALONE, notes=[f"it holds a {found[1]}"] if found else []
    )
