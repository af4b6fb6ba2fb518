"""The choices that were made on this machine, one small file each."""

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
from convspec.graph import Graph, Node
from convspec.support.files import write_text
from convspec.support.machine import default_threads


class Cache:
    """An entry that is damaged, or cannot be written, costs only the time to tune again."""

    def __init__(self, *subject: object) -> None:
        machine = (
            platform.node(),
            platform.machine(),
            default_threads(),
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


def structure(graph: Graph) -> str:
    """What a graph computes, without its names or weights."""
    numbers = {node: number for number, node in enumerate(graph.live)}
    nodes = [(describe(node), [numbers[each] for each in node.inputs]) for node in graph.live]
    return repr((nodes, [numbers[node] for node in graph.outputs.values()]))


def describe(node: Node) -> str:
    """What a node computes, without its names or weights."""
    fields = {key: getattr(value, "shape", value) for key, value in vars(node.op).items()}
    tensors = [(each.shape, each.dtype, each.dynamic) for each in (*node.inputs, node)]
    return repr((type(node.op).__name__, fields if node.inputs else None, tensors))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
