"""Nesting the layers as the model's modules were nested, and naming them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from convspec.importer.draft_layer import DraftLayer
from convspec.importer.module_paths import ModulePath
from convspec.importer.operators.windowed import CONV_DEFAULTS
from convspec.language.tree import fold
from convspec.support.unique_names import UniqueNames

_DEFAULTS: dict[str, dict[str, Any]] = {
    "conv": CONV_DEFAULTS,
    "conv_transpose": CONV_DEFAULTS,
    "linear": {"bias": True},
    "constant": {"learn": False},
}
_MOST_FILLERS = 4
#: Names that say no more than the kind of a layer with no weights does.
_GENERIC = re.compile(
    r"act|activation|activationfn|.*pool(ing)?d?|multiply|concatenate|.*(padding|sampling|cropping).?"
)


@dataclass(eq=False, repr=False)
class DraftEntry:
    """A list entry: one `layer`, or a sequence of `children`. `stem` is the nearest name at or
    above it. Options that equal their `defaults` are not written."""

    kind: str
    parent: "DraftEntry | None" = None
    name: str | None = None
    stem: str = ""
    layer: DraftLayer | None = None
    children: "list[DraftEntry]" = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    position: int = 0
    #: The names in its list, each with the last number that was put after it.
    taken: UniqueNames = field(default_factory=lambda: UniqueNames(separator="_"))
    #: For a sequence, the module that it stands for.
    module: ModulePath = ()
    #: Whether it reads nothing from outside but its input, as a block must.
    closed: bool = True

    @property
    def label(self) -> str:
        return self.name or str(self.position)

    @property
    def path(self) -> str:
        return ".".join(each.label for each in reversed([*self.lineage()][:-1]))

    @property
    def has_weights(self) -> bool:
        return any(each.layer and (each.layer.weights or each.layer.share) for each in self.walk())

    def lineage(self) -> "Iterator[DraftEntry]":
        entry: DraftEntry | None = self
        while entry:
            yield entry
            entry = entry.parent

    def walk(self) -> "Iterator[DraftEntry]":
        yield self
        for child in self.children:
            yield from child.walk()

    def take_name(self, wanted: str) -> None:
        """Takes that name, or one like it that is free in its list."""
        assert self.parent
        self.name = self.parent.taken.new(wanted)


def outline(layers: list[DraftLayer], keep_paths: bool) -> DraftEntry:
    """The root, whose children are the spec's `layers`. With `keep_paths`, a layer's path is its
    module's wherever that can be, so that the module's checkpoints load."""
    root = DraftEntry("network")
    lists, opened = [root], ModulePath()
    for layer, (holder, name) in zip(layers, _places(layers), strict=True):
        depth = len(_common(opened, holder))
        if layer.kind == "concat" and len(holder) == depth + 1 and _worth_keeping(holder[-1]):
            # Put before the module that it opens, a join leaves that module with one input.
            holder = holder[:-1]
        del lists[depth + 1 :]
        for length in range(len(lists), len(holder) + 1):
            lists[-1].children.append(
                DraftEntry("sequence", name=holder[length - 1], module=holder[:length])
            )
            lists.append(lists[-1].children[-1])
        opened, defaults = holder, _DEFAULTS.get(layer.kind, {})
        entry = DraftEntry(layer.kind, None, name, "", layer, [], {**layer.options}, defaults)
        lists[-1].children.append(entry)
    while len(root.children) == 1 and root.children[0].children and not keep_paths:
        root.children = root.children[0].children
    _adopt(root, keep_paths)
    return root


def _adopt(parent: DraftEntry, keep_paths: bool) -> None:
    """Names and numbers the entries, and puts the only entry of a list in place of that list."""
    if keep_paths:
        parent.children = _at_their_numbers(parent.children)
    for position, entry in enumerate(parent.children):
        wanted = _worth_keeping(entry.name)
        while len(entry.children) == 1 and (entry.children[0].layer or not wanted):
            if keep_paths and entry.has_weights:
                break
            entry = parent.children[position] = entry.children[0]
        entry.parent, entry.position, entry.name = parent, position, None
        entry.stem = wanted or parent.stem
        if wanted and not _says_nothing(wanted, entry):
            entry.take_name(wanted)
        _adopt(entry, keep_paths)


def _at_their_numbers(entries: list[DraftEntry]) -> list[DraftEntry]:
    """A numbered module that gave no layer leaves an `identity`, if weights come after it."""
    placed: list[DraftEntry] = []
    for entry in entries:
        number = int(entry.name) if entry.name and entry.name.isdecimal() else 0
        if entry.has_weights and number - len(placed) <= _MOST_FILLERS:
            placed += [DraftEntry("identity") for _ in range(number - len(placed))]
        placed.append(entry)
    return placed


def _common(left: ModulePath, right: ModulePath) -> ModulePath:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(left, right, strict=False))
    return tuple(part for part, _ in pairs)


def _worth_keeping(name: str | None) -> str | None:
    """A numbered module is known by its position. TorchScript calls its second use `3_1`."""
    return None if name is None or re.fullmatch(r"[\d_]+", name) else name


def _says_nothing(name: str, entry: DraftEntry) -> bool:
    word = re.sub(r"\d", "", fold(name))
    plain = entry.layer is not None and not (entry.layer.weights or entry.layer.share)
    return plain and len(word) > 2 and (word in fold(entry.kind) or bool(_GENERIC.fullmatch(word)))


def _places(layers: list[DraftLayer]) -> list[tuple[ModulePath, str | None]]:
    """For each layer, the path of the list that holds it and its name there."""
    paths = [layer.operator.path for layer in layers]
    weighted = Counter(layer.operator.path for layer in layers if layer.weights or layer.share)
    # A norm that holds its own activation is that norm, with the activation beside it.
    above_weights = {path[:length] for path in weighted for length in range(len(path))}
    leaves = {path for path, number in weighted.items() if number == 1} - above_weights - {()}
    paths = [path[:-1] if path[:-1] in leaves else path for path in paths]
    sharing = Counter(paths)
    holders = {path[:length] for path in paths for length in range(len(path))}
    holders |= {path for path, number in weighted.items() if number > 1} | {()}
    places: list[tuple[ModulePath, str | None]] = []
    for layer, path in zip(layers, paths, strict=True):
        owns_name = bool(layer.weights or layer.share) or sharing[path] == 1
        places.append(
            (path, None) if path in holders else (path[:-1], path[-1] if owns_name else None)
        )
    # Exporters lose the module of some nodes. Left at the top, those would cut a list in two.
    read_in: dict[DraftLayer, ModulePath] = {}
    for index in reversed(range(len(layers))):
        layer = layers[index]
        if not paths[index] and 0 < index < len(layers) - 1:
            beside = read_in.get(layer, ()) if layer.kind == "slice" else places[index - 1][0]
            places[index] = _common(beside, places[index + 1][0]), None
        read_in |= dict.fromkeys(layer.sources, places[index][0])
    return places
