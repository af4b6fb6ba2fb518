"""From a file's names for its tensors to the network's."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from time import monotonic
from typing import Any

from convspec.diagnostics import error
from convspec.diagnostics.wording import choices, past_limit, quoted
from convspec.graph import Graph
from convspec.language.checkpoint import Checkpoint, read_globs, read_renames
from convspec.language.nested import read_argument
from convspec.support import limits
from convspec.weights.parametrisations import gathered

#: The key of the tensors that lie at the top of a file.
TOP = "."
#: What `DataParallel`, Lightning and `torch.compile` put before every name.
WRAPPER = re.compile(r"(module|model|_orig_mod)\.")
_INNER_WRAPPER = re.compile(r"(?<=\.)(_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\.")
_COUNTERS = ("num_batches_tracked", "n_averaged")
#: torchvision's DenseNets were published when a module's name could have a dot, as in `norm.1`.
_DOTTED_MODULE = re.compile(r"\.(norm|conv)\.([12])\.(?=\w+$)")
#: An op that holds only one of these is a bare parameter in PyTorch, saved under the layer's own
#: name and often with axes of 1 for the batch or the map.
_BARE = (["gain"], ["constant"], ["buffer"])
_LONGEST_NAME = limits.NAME_LENGTH * limits.LAYER_NESTING
Tensors = dict[str, Any]


class Namer:
    """Applies a checkpoint's `ignore`, `prefix` and `rename`, and what needs no saying."""

    def __init__(self, graph: Graph, checkpoint: Checkpoint, origin: str) -> None:
        self.graph = graph
        self.shapes = {each.name: each.shape for each in graph.owners}
        self.origin = origin
        self.prefix = "" if checkpoint.prefix is None else str(checkpoint.prefix).removesuffix(".")
        self.ignore = read_argument(read_globs, checkpoint.ignore or (), "ignore")
        self.rules = read_argument(read_renames, checkpoint.rename or {}, "rename")
        self._deadline: float | None = None

    def named(self, saved: Mapping[str, Any]) -> tuple[Tensors, str]:
        """The tensors under the network's names, and the layer that `prefix` put them in, if any.
        There are none if the prefix is neither in the file nor in the network."""
        tensors = {
            _INNER_WRAPPER.sub("", name): value
            for name, value in gathered(saved).items()
            if name.rpartition(".")[2] not in _COUNTERS
        }
        readings = [
            (self._with_aliases(self._kept(self._renamed(each))), layer)
            for each, layer in self._readings(tensors)
        ]
        return max(readings, key=lambda each: self.found_in(each[0]), default=({}, ""))

    def found_in(self, tensors: Tensors) -> int:
        return len(tensors.keys() & self.shapes.keys())

    def prefixes(self, tensors: Tensors) -> Counter[str]:
        """For each prefix, with its dot, how many of the network's tensors follow it."""
        found: Counter[str] = Counter()
        for name in tensors:
            starts = [0, *(dot.end() for dot in re.finditer(r"\.", name[:_LONGEST_NAME]))]
            found.update(name[:start] for start in starts if name[start:] in self.shapes)
        return found

    def best_prefixes(self, tensors: Tensors) -> list[str]:
        counts = self.prefixes(tensors)
        most = max(counts.values(), default=0)
        return [prefix for prefix, number in counts.items() if number == most]

    def refuse_prefix(self, saved: Iterable[str]) -> None:
        starts = dict.fromkeys(name.partition(".")[0] for name in saved)
        message = (
            f"no tensor in {self.origin} starts with {quoted(self.prefix)}, and the network has no "
            f"such layer"
        )
        raise error("weights-mismatch", message, f"its names start with {choices(starts, most=8)}")

    def _readings(self, tensors: Tensors) -> Iterator[tuple[Tensors, str]]:
        """A wrapper's prefix may also be the name of a layer, so each depth is a reading."""
        start = self.prefix if self.prefix.endswith("_") else f"{self.prefix}."
        is_layer = self.prefix and any(name.startswith(start) for name in self.shapes)
        for unwrapped in self._unwrapped(tensors):
            if not self.prefix:
                yield unwrapped, ""
                continue
            inside = {
                name.removeprefix(start): value
                for name, value in unwrapped.items()
                if name.startswith(start)
            }
            for each in self._unwrapped(inside) if inside else ():
                yield each, ""
            if is_layer:
                placed = {start + name: value for name, value in (inside or unwrapped).items()}
                yield placed, self.prefix

    def _unwrapped(self, tensors: Tensors) -> Iterator[Tensors]:
        for _ in range(limits.LAYER_NESTING):
            tensors = self._kept(tensors)
            yield tensors
            if not tensors or not all(map(WRAPPER.match, tensors)):
                return
            shorter = {name.partition(".")[2]: value for name, value in tensors.items()}
            if len(shorter) < len(tensors):
                return
            tensors = shorter

    def _kept(self, tensors: Tensors) -> Tensors:
        """A glob that matches a layer takes all of its tensors."""
        globs = [each for glob in self.ignore for each in (glob, f"{glob.removesuffix('.')}.*")]
        return {
            name: value
            for name, value in tensors.items()
            if not any(fnmatchcase(name, glob) for glob in globs)
        }

    def _renamed(self, tensors: Tensors) -> Tensors:
        if not self.rules:
            return tensors
        import regex  # Unlike `re` it has a timeout, which a stranger's pattern needs.

        self._deadline = self._deadline or monotonic() + limits.RENAMING_SECONDS
        names = list(tensors)
        for old, new in self.rules.items():
            pattern = regex.compile(old)
            try:
                names = [pattern.sub(new, name, timeout=self._time_left()) for name in names]
            except TimeoutError:
                what = f"the time in seconds that `rename` takes, at {quoted(old)},"
                raise past_limit(what, limits.RENAMING_SECONDS) from None
            if max(map(len, names), default=0) > _LONGEST_NAME:
                raise past_limit(f"the length of a name after {quoted(old)}", _LONGEST_NAME)
        sources: dict[str, str] = {}
        for old, new in zip(tensors, names, strict=True):
            if sources.setdefault(new, old) != old:
                both = choices([sources[new], old], "and")
                raise error("weights-mismatch", f"`rename` turns both {both} into {quoted(new)}")
        return {new: tensors[old] for new, old in sources.items()}

    def _time_left(self) -> float:
        return max((self._deadline or 0) - monotonic(), 0)

    def _with_aliases(self, tensors: Tensors) -> Tensors:
        """Other names under which the same tensor is saved."""
        for name in tensors.keys() - self.shapes.keys():
            joined = _DOTTED_MODULE.sub(r".\1\2.", name)
            if (joined in self.shapes or joined in self.graph.spare) and joined not in tensors:
                tensors[joined] = tensors.pop(name)
        for node in self.graph.nodes:
            if [each.role for each in node.op.parameters] not in _BARE:
                continue
            name, shape = f"{node.scope.path}.weight", node.op.parameters[0].shape
            if node.scope.path in tensors:
                tensors.setdefault(name, tensors.pop(node.scope.path))
            value: Any = tensors.get(name)
            if hasattr(value, "reshape") and _squeezed(value.shape) == _squeezed(shape):
                tensors[name] = value.reshape(shape)
        for alias, parameter in self.graph.spare.items():
            if alias in tensors and parameter.name in self.shapes:
                tensors.setdefault(parameter.name, tensors[alias])
        return tensors


def _squeezed(shape: Iterable[int]) -> list[int]:
    return [size for size in shape if size != 1]
