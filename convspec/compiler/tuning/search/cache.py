"""The plans that were chosen on this machine, one small file each."""

import hashlib
import json
import os
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnxruntime
import platformdirs

from convspec import __version__
from convspec.diagnostics import SpecError
from convspec.support.files import write_text


class Cache:
    """An entry that is damaged, or cannot be written, costs only the time to tune again."""

    def __init__(self, *subject: object) -> None:
        machine = (
            platform.node(),
            platform.machine(),
            os.cpu_count(),
            onnxruntime.__version__,
            __version__,
        )
        folder = os.environ.get("CONVSPEC_CACHE") or platformdirs.user_cache_dir("convspec")
        self.path = Path(folder, f"{_digest(repr((machine, subject)))}.json")

    def read(self) -> Any:
        with suppress(OSError, ValueError):
            checksum, text = self.path.read_text("utf-8").split("\n", 1)
            return json.loads(text) if checksum == _digest(self.path.name + text) else None

    def write(self, entry: Any) -> None:
        text = json.dumps(entry)
        with suppress(OSError, SpecError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_text(self.path, f"{_digest(self.path.name + text)}\n{text}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
