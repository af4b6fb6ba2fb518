"""The written module, live: the same source, run."""

import copyreg
import hashlib
import linecache
import sys
from types import ModuleType
from typing import Any

from convspec.analysis import memory
from convspec.backends.torch.source import module_source
from convspec.graph import Graph
from convspec.support.arrays import Weights
from convspec.support.capacity import need_memory
from convspec.support.extras import need


def live_module(graph: Graph, arrays: Weights) -> Any:
    """Weights that are not in `arrays` keep PyTorch's initialisation."""
    torch = need("torch", "torch", "a PyTorch module")
    need_memory(memory.weight_bytes(graph), "this network")
    module = _imported(module_source(graph)).Net()
    state = module.state_dict()
    for name, array in arrays.items():
        state[name].copy_(torch.tensor(array))
    return module


def _imported(source: str) -> ModuleType:
    """The source as a Python module, which tracebacks and PyTorch's compilers can look into."""
    name = f"convspec_network_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    module = ModuleType(name)
    module.__file__ = filename = f"<{name}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), vars(module))

    def reduce(self: Any) -> tuple[Any, ...]:
        # Another process cannot import these classes, so a pickle carries their source.
        return _blank, (source, type(self).__name__), self.__getstate__()

    for value in vars(module).values():
        if isinstance(value, type) and value.__module__ == name:
            copyreg.pickle(value, reduce)
    return sys.modules.setdefault(name, module)


def _blank(source: str, class_name: str) -> object:
    return object.__new__(getattr(_imported(source), class_name))
