"""Nesting the layers as the model's modules were nested, and naming them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from convspec.importer.layer import Layer
from convspec.importer.modules import ModulePath
from convspec.importer.operators.windowed import CONV_DEFAULTS
from convspec.language.tree import fold
from convspec.support.unique_names import UniqueNames

_DEFAULTS: dict[str, dict[str, Any]] = {
    "conv": CONV_DEFAULTS,
    "conv_transpose": CONV_DEFAULTS,
    "linear": {"bias": True},
}
#: Names that say no more than the kind of a layer with no weights does.
_GENERIC = re.compile(
    r"act|activation|activationfn|.*pool(ing)?d?|multiply|concatenate|.*(padding|sampling|cropping).?"
)


@dataclass(eq=False, repr=False)
class Item:
    """A list entry: one `layer`, or a sequence of `children`. `stem` is the nearest name at or
    above it. Options that equal their `defaults` are not written."""

    kind: str
    parent: "Item | None" = None
    name: str | None = None
    stem: str = ""
    layer: Layer | None = None
    children: "list[Item]" = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    position: int = 0
    #: The names in its list, each with the last number that was put after it.
    taken: UniqueNames = field(default_factory=lambda: UniqueNames(separator="_"))
    #: Whether it reads nothing from outside but its input, as a block must.
    closed: bool = True

    @property
    def label(self) -> str:
        return self.name or str(self.position)

    @property
    def path(self) -> str:
        return ".".join(each.label for each in reversed([*self.lineage()][:-1]))

    def lineage(self) -> "Iterator[Item]":
        item: Item | None = self
        while item:
            yield item
            item = item.parent

    def walk(self) -> "Iterator[Item]":
        yield self
        for child in self.children:
            yield from child.walk()

    def christen(self, wanted: str) -> None:
        """Takes that name, or one like it that is free in its list."""
        assert self.parent
        self.name = self.parent.taken.new(wanted)


def outline(layers: list[Layer]) -> Item:
    """The root, whose children are the spec's `layers`."""
    root = Item("network")
    lists, opened = [root], ModulePath()
    for layer, (holder, name) in zip(layers, _places(layers), strict=True):
        depth = len(_common(opened, holder))
        if layer.kind == "concat" and len(holder) == depth + 1 and _worth_keeping(holder[-1]):
            # Put before the module that it opens, a join leaves that module with one input.
            holder = holder[:-1]
        del lists[depth + 1 :]
        for part in holder[len(lists) - 1 :]:
            lists[-1].children.append(Item("sequence", name=part))
            lists.append(lists[-1].children[-1])
        opened, defaults = holder, _DEFAULTS.get(layer.kind, {})
        item = Item(layer.kind, None, name, "", layer, [], {**layer.options}, defaults)
        lists[-1].children.append(item)
    while len(root.children) == 1 and root.children[0].children:
        root.children = root.children[0].children
    _adopt(root)
    return root


def _adopt(parent: Item) -> None:
    for position, item in enumerate(parent.children):
        wanted = _worth_keeping(item.name)
        while len(item.children) == 1 and (item.children[0].layer or not wanted):
            item = parent.children[position] = item.children[0]
        item.parent, item.position, item.name = parent, position, None
        item.stem = wanted or parent.stem
        if wanted and not _says_nothing(wanted, item):
            item.christen(wanted)
        _adopt(item)


def _common(left: ModulePath, right: ModulePath) -> ModulePath:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(left, right, strict=False))
    return tuple(part for part, _ in pairs)


def _worth_keeping(name: str | None) -> str | None:
    """A numbered module is known by its position. TorchScript calls its second use `3_1`."""
    return None if name is None or re.fullmatch(r"[\d_]+", name) else name


def _says_nothing(name: str, item: Item) -> bool:
    word = re.sub(r"\d", "", fold(name))
    plain = item.layer is not None and not (item.layer.weights or item.layer.share)
    return plain and len(word) > 2 and (word in fold(item.kind) or bool(_GENERIC.fullmatch(word)))


def _places(layers: list[Layer]) -> list[tuple[ModulePath, str | None]]:
    """For each layer, the path of the list that holds it and its name there."""
    paths = [layer.operator.path for layer in layers]
    weighted = Counter(layer.operator.path for layer in layers if layer.weights or layer.share)
    holders = {path[:length] for path in paths for length in range(len(path))}
    holders |= {path for path, number in weighted.items() if number > 1} | {()}
    places: list[tuple[ModulePath, str | None]] = []
    for layer, path in zip(layers, paths, strict=True):
        owns_name = bool(layer.weights or layer.share) or not weighted[path]
        places.append(
            (path, None) if path in holders else (path[:-1], path[-1] * owns_name or None)
        )
    # Exporters lose the module of some nodes. Left at the top, those would cut a list in two.
    read_in: dict[Layer, ModulePath] = {}
    for index in reversed(range(len(layers))):
        layer = layers[index]
        if not paths[index] and 0 < index < len(layers) - 1:
            beside = read_in.get(layer, ()) if layer.kind == "slice" else places[index - 1][0]
            places[index] = _common(beside, places[index + 1][0]), None
        read_in |= dict.fromkeys(layer.sources, places[index][0])
    return places
