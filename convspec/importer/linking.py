"""The `from`, `of`, `like` and `share` of each item, and the spec's inputs and outputs."""

import re
from collections.abc import Mapping
from typing import Any

from convspec.importer.layer import JOINS, Layer
from convspec.importer.modules import identifier
from convspec.importer.outline import Item
from convspec.support.unique_names import UniqueNames

#: `previous`, `input`, or the items along a dotted path.
Reference = str | list[Item]
_AUTOMATIC = re.compile(r"(x|input|inputs|input_layer|args|keras_tensor|onnx_\w+|Identity)?[_\d]*")


class Linker:
    """Names are given as references need them, so references become text only at the end."""

    def __init__(self, root: Item, inputs: list[Layer]) -> None:
        self.root = root
        self.inputs = [Item("input", root, layer=layer) for layer in inputs]
        self.items = {item.layer: item for item in [*self.inputs, *root.walk()] if item.layer}
        self._links: list[tuple[Item, str, list[Reference]]] = []
        self._names = UniqueNames((item.name for item in root.walk() if item.name), "_")
        for item in self.inputs:
            assert item.layer
            name = identifier(item.layer.operator.name)
            if len(inputs) > 1 or not _AUTOMATIC.fullmatch(name):
                item.christen(f"x{name}" if name.isdigit() else name)

    def link(self, outputs: Mapping[str, Layer]) -> dict[str, Any]:
        """Completes the items' options, and returns the top level's `inputs` and `outputs`."""
        first = self.inputs[0].layer
        assert first
        self._link_list(self.root, first)
        last = _result(self.root) if self.root.children else None
        named = [] if [*outputs.values()] == [last] else self._outputs(outputs)
        for item, key, references in self._links:
            texts = [_text(reference) for reference in references]
            if key == "of" and len(texts) == 2 and texts[0] == "previous":
                del texts[0]
            item.options[key] = texts if texts[1:] else texts[0]
        declared = {item.name: item.layer.options for item in self.inputs if item.layer}
        inputs = {name: each if len(each) > 1 else each["shape"] for name, each in declared.items()}
        top: dict[str, Any] = {"input": inputs[None]} if None in inputs else {"inputs": inputs}
        return top | ({"outputs": [_text(each) for each in named]} if named else {})

    def _link_list(self, holder: Item, entering: Layer) -> None:
        previous = entering
        for item in holder.children:

            def refer(layer: Layer, item: Item = item, previous: Layer = previous) -> Reference:
                if layer is previous:
                    return "previous"
                return "input" if layer is entering else self._path(item, layer)

            start = next(each.layer for each in item.walk() if each.layer)
            source = previous if previous in start.sources else start.sources[0]
            if item.kind in JOINS:
                operands = [refer(each) for each in start.sources]
                swaps = item.kind in ("add", "mul") and operands[1:] == ["previous"]
                self._links.append((item, "of", operands[::-1] if swaps else operands))
            elif source is not previous:
                self._links.append((item, "from", [refer(source)]))
            if item.layer and start.like:
                self._links.append((item, "like", [refer(start.like)]))
            if item.layer and start.share:
                self._links.append((item, "share", [self._path(item, start.share, exact=True)]))
            self._link_list(item, source)
            previous = _result(item)

    def _path(self, site: Item, layer: Layer, exact: bool = False) -> list[Item]:
        """Unless `exact`, a finished list stands for its last layer."""
        around = [*site.lineage()][1:] or [self.root]
        path = [item for item in self.items[layer].lineage() if item not in around][::-1]
        while not exact and path[1:] and path[-2].children[-1] is path[-1]:
            path.pop()
        head = path[0]
        if not head.name:
            head.christen(_name_for(head))
            self._names.reserve(head.label)
        assert head.parent
        for inner in around[: around.index(head.parent)]:
            inner.closed = False
            # A nearer layer of the same name would hide it, now or once it has been named.
            while head.name in inner.taken and self._is_used(inner, head.label):
                head.christen(self._names.new(head.label))
            inner.taken.reserve(head.label)
        return path

    @staticmethod
    def _is_used(holder: Item, name: str) -> bool:
        return any(child.name == name for child in holder.children)

    def _outputs(self, outputs: Mapping[str, Layer]) -> list[list[Item]]:
        """An `identity` gives an output the model's name for it."""
        paths: list[list[Item]] = []
        for written, layer in outputs.items():
            path, name = self._path(self.root, layer), identifier(written)
            usable = path not in paths and layer.kind != "input"
            renames = _text(path) != written and not _AUTOMATIC.fullmatch(name)
            if not usable or (renames and name not in self.root.taken):
                item = Item("identity", self.root)
                item.christen("output" if _AUTOMATIC.fullmatch(name) else name)
                self._links.append((item, "from", [path]))
                self.root.children.append(item)
                path = [item]
            paths.append(path)
        return paths


def _result(item: Item) -> Layer:
    while not item.layer:
        item = item.children[-1]
    return item.layer


def _name_for(item: Item) -> str:
    if item.kind == "input":
        return "x"
    return item.kind if item.layer else f"{item.stem or 'stage'}_{item.position}"


def _text(reference: Reference) -> str:
    return reference if isinstance(reference, str) else ".".join(each.label for each in reference)
