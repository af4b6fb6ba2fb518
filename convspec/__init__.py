"""convspec: a compiler for convolutional networks. Start with `load`."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from convspec.analysis.calculator import calc
    from convspec.diagnostics import Diagnostic, SpecError
    from convspec.diagnostics.codes import explain
    from convspec.importer import import_onnx, import_torch
    from convspec.language.checkpoint import Checkpoint
    from convspec.language.schema import schema
    from convspec.language.zoo import new
    from convspec.network import Network, load
    from convspec.runtime.session import Session, open_model

# onnxruntime reads this as it loads. Without it, it stores a device id and uploads events.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.2.0"
__all__ = [
    "Checkpoint", "Diagnostic", "Network", "Session", "SpecError", "calc", "explain", "import_onnx",
    "import_torch", "load", "new", "open_model", "schema",
]  # fmt: skip

_HOMES = {
    "Checkpoint": "language.checkpoint",
    "Diagnostic": "diagnostics",
    "Network": "network",
    "Session": "runtime.session",
    "SpecError": "diagnostics",
    "calc": "analysis.calculator",
    "explain": "diagnostics.codes",
    "import_onnx": "importer",
    "import_torch": "importer",
    "load": "network",
    "new": "language.zoo",
    "open_model": "runtime.session",
    "schema": "language.schema",
}


def __getattr__(name: str) -> Any:
    """Names are imported on first use, so that each command starts with only what it needs."""
    if name not in _HOMES:
        raise AttributeError(f"module 'convspec' has no attribute {name!r}")
    return getattr(import_module(f"convspec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
