"""Repairs for a size that fails. Each is applied and rechecked before it is offered."""

from collections.abc import Iterator
from math import prod
from typing import Any

from convspec.analysis import sizes
from convspec.analysis.mismatch import Branches
from convspec.arithmetic.formula import Axis
from convspec.arithmetic.rule import describe
from convspec.arithmetic.window import one_or_each
from convspec.diagnostics import Repair, Source, Span, SpecError
from convspec.diagnostics.wording import shape_text
from convspec.graph import Graph, Node, Scope, ops
from convspec.language import yaml_reader
from convspec.language.expansion.assemble import Assembly, assemble
from convspec.language.expansion.items import Item
from convspec.language.models import InputAxis
from convspec.language.tree import to_data

#: Each trial expands the whole network again, so a large one gets fewer.
_NODES_TO_SPEND = 30_000
_MOST_LAYERS_TO_TRY = 8
#: The ops that a repair may add.
_ADDED = (ops.Crop, ops.Resize)


class Repairer:
    def __init__(self, assembly: Assembly) -> None:
        self.assembly = assembly
        self.graph = assembly.graph
        self.trials = max(_NODES_TO_SPEND // len(self.graph.nodes), 2)

    def channels_first(self) -> list[Repair]:
        """A signal's two axes the other way about, if the longer was first and that mends all."""
        inputs = {name: _shape(node, {}) for name, node in self.graph.inputs.items()}
        for name, node in self.graph.inputs.items():
            shape = node.shape
            if node.dtype != "int64" and len(shape) == 2 and shape[0] >= 4 * shape[1]:
                inputs[name] = [InputAxis(size) for size in reversed(shape)]
                repair = Repair(
                    f"a shape starts with its channels: write the input as `{[*shape[::-1]]}`",
                    inputs=_as_flags(inputs),
                )
                return [repair] if self._mends_all(repair) else []
        return []

    def new_sizes(self) -> tuple[list[Repair], str]:
        """The nearest input sizes at which every layer works, and the help that offers them."""
        conditions = sizes.conditions_of(self.graph.nodes)
        valid = {axis: sizes.solve(conditions, axis) for axis in self.graph.axes}
        nearest = {
            axis: each.nearest(axis.size) for axis, each in valid.items() if not each.has(axis.size)
        }
        if not nearest or not all(nearest.values()):
            return [], ""
        repairs = []
        for chosen in ({axis: near[end] for axis, near in nearest.items()} for end in (0, -1)):
            shapes = {name: _shape(node, chosen) for name, node in self.graph.inputs.items()}
            texts = (shape_text(axis.size for axis in shape) for shape in shapes.values())
            repair = Repair(" and ".join(texts), inputs=_as_flags(shapes))
            if repair not in repairs and self._mends_all(repair):
                repairs.append(repair)
        rules = {axis.name: describe(valid[axis]) for axis in nearest}
        rule = "; ".join(f"{name}: {each}" for name, each in rules.items())
        if len(set(rules.values())) == 1 and len(rules) == len(valid):
            rule = next(iter(rules.values()))
        offered = " or ".join(each.text for each in repairs)
        return repairs, f"use an input of {offered} (valid sizes: {rule})"

    def edits(self, node: Node, parted: Branches | None) -> list[Repair]:
        """At most one working edit of each sort."""
        if parted:
            groups = [
                self._likes(node, parted),
                self._output_paddings(node, parted),
                self._paddings(parted.resizers[:_MOST_LAYERS_TO_TRY]),
                self._broadcasts(node, parted),
                self._resizings(node, parted),
            ]
        else:
            groups = [self._paddings([node])]
        found = (
            next((each for each in group if self._mends(each, node)), None) for group in groups
        )
        return list(filter(None, found))

    def _try(self, repair: Repair) -> Graph | None:
        """The repaired graph, unless the repair brings a mistake of its own."""
        self.trials -= 1
        if self.trials < 0:
            return None
        document = self.assembly.document
        try:
            tree = document.tree
            if repair.spec:
                source = Source(tree.span.source.name, yaml_reader.to_yaml(repair.spec))
                tree = yaml_reader.parse(source, [])
            inputs = repair.inputs or document.overrides.inputs
            trial = assemble(tree, document.overrides._replace(inputs=inputs))
        except SpecError:
            return None
        before, after = (
            [p for p in each.problems if p.code != "expect-failed"]
            for each in (self.assembly, trial)
        )
        return trial.graph if len(after) <= len(before) else None

    def _mends_all(self, repair: Repair) -> bool:
        trial = self._try(repair)
        return trial is not None and not any(node.failure for node in trial.nodes)

    def _mends(self, repair: Repair, node: Node) -> bool:
        """The line's error is gone, and any other was there before or was hidden behind one."""
        if not (trial := self._try(repair)):
            return False
        ours, theirs = _unaffected(self.graph), _unaffected(trial)
        added_fails = any(each.failure and isinstance(each.op, _ADDED) for each in trial.nodes)
        if len(ours) != len(theirs) or added_fails:
            return False
        return all(
            old.broken and old.scope.span != node.scope.span
            for old, new in zip(ours, theirs, strict=True)
            if new.failure
        )

    def _likes(self, node: Node, parted: Branches) -> Iterator[Repair]:
        for layer in parted.resizers[:_MOST_LAYERS_TO_TRY]:
            takes_like = layer.op.reads == "one_and_size" and len(layer.inputs) == 1
            if takes_like and layer.op.family == "upsampling":
                drop = ("output_padding", "scale", "size")
                for name in self._operand_names(node, parted):
                    if name != "previous":
                        yield self._with_option(layer.scope, "like", name, drop)

    def _output_paddings(self, node: Node, parted: Branches) -> Iterator[Repair]:
        left, right = (node.inputs[place].shape[1:] for place in parted.places)
        for layer in parted.resizers[:_MOST_LAYERS_TO_TRY]:
            if not isinstance(op := layer.op, ops.ConvTranspose) or len(layer.inputs) > 1:
                continue
            # A `reshape` may be `like` a tensor of another rank.
            for sign in (1, -1) if len(left) == len(right) == len(op.windows) else ():
                axes = zip(op.output_padding, left, right, strict=True)
                extras = [now + sign * (ours - theirs) for now, ours, theirs in axes]
                if min(extras) >= 0:
                    yield self._with_option(layer.scope, "output_padding", one_or_each(extras))

    def _paddings(self, layers: list[Node]) -> Iterator[Repair]:
        unpadded: dict[Span, Scope] = {}
        for layer in layers:
            if not isinstance(layer.op, ops.Windowed):
                continue
            windows = layer.op.windows
            if all(window.stride == 1 for window in windows):
                unpadded[layer.scope.span] = layer.scope
                yield self._with_option(layer.scope, "padding", "same")
                continue
            if isinstance(layer.op, ops.Pool):
                yield self._with_option(layer.scope, "ceil_mode", True)
            elif isinstance(layer.op, ops.Conv) and all(window.span % 2 for window in windows):
                yield self._with_option(layer.scope, "padding", "half")
            yield self._with_option(layer.scope, "padding", "same_upper")
        if len(unpadded) > 1:
            lines = ", ".join(str(line) for line in sorted({span.line for span in unpadded}))
            items = [self.assembly.items[span] for span in unpadded]
            changes = {id(item.tree): [_written(item, {"padding": "same"})] for item in items}
            yield self._edit(f"set `padding: same` on the layers at lines {lines}", changes)

    def _broadcasts(self, node: Node, parted: Branches) -> Iterator[Repair]:
        if isinstance(node.op, ops.Elementwise) and is_stretched(node, parted):
            yield self._with_option(node.scope, "broadcast", True)

    def _resizings(self, node: Node, parted: Branches) -> Iterator[Repair]:
        """Crop the larger operand, or upsample the smaller if a crop would lose most of the map."""
        names = self._operand_names(node, parted)
        if len(node.inputs) != 2 or len(names) != 2 or not node.scope.parent:
            return
        item = self.assembly.items[node.scope.span]
        shapes = [each.shape[1:] for each in node.inputs]
        larger = int(shapes[1] > shapes[0])
        pairs = zip(shapes[larger], shapes[1 - larger], strict=False)
        far = any(big >= 2 * small and big - small > 1 for big, small in pairs)
        kind, changed = ("upsample", 1 - larger) if far else ("crop", larger)
        options = {"from": names[changed], "like": names[1 - changed]}
        operands = ["previous", "previous"]
        operands[1 - changed] = names[1 - changed]
        text = f"put `- {kind}: {{like: {options['like']}}}` before this layer"
        if names[changed] == "previous":
            del options["from"]
        else:
            siblings = node.scope.parent.children
            if options["like"] == "previous" and (place := siblings.index(node.scope)):
                operands[1 - changed] = siblings[place - 1].name
            text = (
                f"put `- {kind}: {{from: {options['from']}, like: {options['like']}}}` before this "
                f"layer, and make it `{item.key.text}: [{', '.join(operands)}]`"
            )
        if operands[0] != operands[1]:
            layers = [{kind: options}, _written(item, {"of": operands})]
            yield self._edit(text, {id(item.tree): layers})

    @staticmethod
    def _operand_names(node: Node, parted: Branches) -> list[str]:
        written = list(node.scope.options.get("of", ()))
        written = ["previous", *written] if len(written) == 1 else written
        plain = len(written) == len(node.inputs) and not any("*" in name for name in written)
        return [written[place] for place in parted.places] if plain else []

    def _with_option(
        self, scope: Scope, key: str, value: Any, drop: tuple[str, ...] = ()
    ) -> Repair:
        item = self.assembly.items[scope.span]
        text = (
            f"set `{key}: {str(value).lower() if value is True else value}` on the {scope.kind} "
            f"at line {scope.span.line}"
        )
        text += "".join(f", in place of its `{each}`" for each in drop if each in item.options)
        return self._edit(text, {id(item.tree): [_written(item, {key: value}, drop)]})

    def _edit(self, text: str, changes: dict[int, list[Any]]) -> Repair:
        spec = to_data(self.assembly.document.tree, changes) if self.trials > 0 else None
        return Repair(text, spec=spec)


def _written(item: Item, changes: dict[str, Any], drop: tuple[str, ...] = ()) -> dict[str, Any]:
    entries = item.placement | item.options
    options = {key: to_data(entry.value) for key, entry in entries.items() if key not in drop}
    options |= changes
    main = item.layer.main if item.layer else None
    return {item.key.text: options[main] if main and list(options) == [main] else options}


def _shape(node: Node, chosen: dict[Axis, int]) -> list[InputAxis]:
    axes = [size.formulas[0].axis for size in node.spatial]
    spatial = [
        InputAxis(chosen.get(axis, axis.size), axis.name if axis.dynamic else None) for axis in axes
    ]
    return spatial if node.dtype == "int64" else [InputAxis(node.shape[0]), *spatial]


def _as_flags(shapes: dict[str, list[InputAxis]]) -> dict[str, str]:
    return {name: "x".join(map(str, shape)) for name, shape in shapes.items()}


def is_stretched(node: Node, parted: Branches) -> bool:
    """Whether one operand is a single cell, such as a global pool's, and the other a real map."""
    small, large = sorted(prod(node.inputs[place].shape[1:]) for place in parted.places)
    return small == 1 and large > 2 ** len(node.inputs[0].spatial)


def _unaffected(graph: Graph) -> list[Node]:
    """The nodes that line up before and after a repair."""
    return [node for node in graph.nodes if not isinstance(node.op, _ADDED)]
