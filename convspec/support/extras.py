"""Optional packages."""

from importlib import import_module
from typing import Any

from convspec.diagnostics import error


def need(module: str, extra: str, purpose: str) -> Any:
    """The module, or an error that says how to install it."""
    try:
        return import_module(module)
    except ImportError:
        help = f'run `pip install {module}`, or `pip install ".[{extra}]"` in a clone of convspec'
        raise error(
            "missing-extra", f"{purpose} needs {module}, which is not installed", help
        ) from None
