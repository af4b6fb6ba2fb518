"""The `from`, `of`, `like` and `share` of each entry, and the paths of the spec's outputs."""

import re
from collections.abc import Mapping

from convspec.importer.draft_layer import JOINS, DraftLayer
from convspec.importer.ends import Names
from convspec.importer.module_paths import identifier
from convspec.importer.outline import DraftEntry
from convspec.support.unique_names import UniqueNames

#: `previous`, `input`, or the entries along a dotted path.
Reference = str | list[DraftEntry]
_COMMUTATIVE = ("add", "mul", "maximum", "minimum")
_AUTOMATIC = re.compile(r"(x|input|inputs|input_layer|args|keras_tensor|onnx_\w+|Identity)?[_\d]*")


class Linker:
    """Names are given as references need them, so references become text only at the end."""

    def __init__(self, root: DraftEntry, inputs: list[DraftLayer], keep_paths: bool) -> None:
        self.root, self.keep_paths = root, keep_paths
        self.inputs = [DraftEntry("input", root, layer=layer) for layer in inputs]
        self.entries = {entry.layer: entry for entry in [*self.inputs, *root.walk()] if entry.layer}
        self._links: list[tuple[DraftEntry, str, list[Reference]]] = []
        self._names = UniqueNames((entry.name for entry in root.walk() if entry.name), "_")
        for entry in self.inputs:
            assert entry.layer
            name = identifier(entry.layer.operator.name)
            if len(inputs) > 1 or not _AUTOMATIC.fullmatch(name):
                entry.take_name(f"x{name}" if name.isdigit() else name)

    def link(self, outputs: Mapping[str, DraftLayer]) -> Names:
        """Completes the entries' options. `outputs` are by the model's names, which are kept
        unless an exporter made them up."""
        first, layers = self.inputs[0].layer, [*outputs.values()]
        assert first
        self._link_list(self.root, first)
        is_last = bool(self.root.children) and layers == [_result(self.root)]
        by_default = is_last and all(name == "output" or _is_automatic(name) for name in outputs)
        paths = [] if by_default else self._outputs(outputs)
        for entry, key, references in self._links:
            texts = [_text(reference) for reference in references]
            if key == "of" and len(texts) == 2 and texts[0] == "previous":
                del texts[0]
            entry.options[key] = texts if texts[1:] else texts[0]
        written, taken = [*map(_text, paths)], UniqueNames(outputs, "_")
        names = [
            taken.new(path if paths[1:] else "output") if _is_automatic(name) else name
            for name, path in zip(outputs, written, strict=False)
        ]
        return Names([entry.name for entry in self.inputs], names or ["output"], written)

    def _link_list(self, holder: DraftEntry, entering: DraftLayer) -> None:
        def refer(layer: DraftLayer) -> Reference:
            if layer is previous:
                return "previous"
            return "input" if layer is entering else self._path(entry, layer)

        previous = entering
        for entry in holder.children:
            if not (entry.layer or entry.children):
                continue
            start = next(each.layer for each in entry.walk() if each.layer)
            # `coordinates` reads the tensor whose size it takes, and a `constant` reads nothing.
            like = None if start.kind == "coordinates" else start.like
            sources = start.sources or [start.like or previous]
            source = previous if previous in sources else sources[0]
            if entry.kind in JOINS:
                operands = [refer(each) for each in start.sources]
                swaps = entry.kind in _COMMUTATIVE and operands[1:] == ["previous"]
                self._links.append((entry, "of", operands[::-1] if swaps else operands))
            elif source is not previous:
                self._links.append((entry, "from", [refer(source)]))
            if entry.layer and like:
                self._links.append((entry, "like", [refer(like)]))
            if entry.layer and start.share:
                self._links.append((entry, "share", [self._path(entry, start.share, exact=True)]))
            self._link_list(entry, source)
            previous = _result(entry)

    def _path(self, site: DraftEntry, layer: DraftLayer, exact: bool = False) -> list[DraftEntry]:
        """Unless `exact`, a finished list stands for its last layer."""
        around = [*site.lineage()][1:] or [self.root]
        path = [entry for entry in self.entries[layer].lineage() if entry not in around][::-1]
        while not exact and path[1:] and path[-2].children[-1] is path[-1]:
            path.pop()
        head = path[0]
        assert head.parent
        between = around[: around.index(head.parent)]
        # A name would change the path of its weights. Its position does, if no nearer list has it.
        by_position = self.keep_paths and head.has_weights
        if not head.name and not (
            by_position and all(len(x.children) <= head.position for x in between)
        ):
            head.take_name(_name_for(head))
            self._names.reserve(head.label)
        for inner in between:
            inner.closed = False
            # A nearer layer of the same name would hide it, now or once it has been named.
            while head.name in inner.taken and any(x.name == head.label for x in inner.children):
                head.take_name(self._names.new(head.label))
            inner.taken.reserve(head.label)
        return path

    def _outputs(self, outputs: Mapping[str, DraftLayer]) -> list[list[DraftEntry]]:
        """An output that is an input, or is another output too, needs an `identity`."""
        paths: list[list[DraftEntry]] = []
        for name, layer in outputs.items():
            wanted = None if _is_automatic(name) or identifier(name) != name else name
            entry = self.entries[layer]
            keeps_position = self.keep_paths and entry.has_weights
            is_free = entry.parent is self.root and not entry.name and layer.kind != "input"
            if wanted and is_free and not keeps_position:
                entry.take_name(wanted)
            path = self._path(self.root, layer)
            if path in paths or layer.kind == "input":
                entry = DraftEntry("identity", self.root)
                entry.take_name(wanted or "output")
                self._links.append((entry, "from", [path]))
                self.root.children.append(entry)
                path = [entry]
            paths.append(path)
        return paths


def _is_automatic(name: str) -> bool:
    """Whether an exporter made this name up for an input or an output."""
    is_of_a_node = re.fullmatch(r"/.*_output_\d+", name) or not name.isprintable()
    return bool(is_of_a_node or _AUTOMATIC.fullmatch(identifier(name)))


def _result(entry: DraftEntry) -> DraftLayer:
    while not entry.layer:
        entry = entry.children[-1]
    return entry.layer


def _name_for(entry: DraftEntry) -> str:
    if entry.kind == "input":
        return "x"
    return entry.kind if entry.layer else f"{entry.stem or 'stage'}_{entry.position}"


def _text(reference: Reference) -> str:
    return reference if isinstance(reference, str) else ".".join(each.label for each in reference)
