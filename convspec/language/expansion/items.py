"""Reading each written layer once: its kind and keys, before any value is evaluated."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from convspec.diagnostics import Diagnostic, Span, SpecError
from convspec.diagnostics.wording import choices, did_you_mean, past_limit, quoted
from convspec.graph import Scope
from convspec.language import yaml_mistakes
from convspec.language.document import (
    Document,
    Overrides,
    check_name,
)
from convspec.language.expansion.blocks import Block, declare, read_inline, spec_as_block
from convspec.language.foreign import foreign_kind_help
from convspec.language.kinds import KINDS
from convspec.language.kinds.base import Layer
from convspec.language.kinds.joining import Join
from convspec.language.models import CommonOptions, Ending
from convspec.language.options import Entries, Entry, collect, missing_option
from convspec.language.tree import Mapping, Scalar, Sequence, Tree, fold, is_null
from convspec.language.values import mentions
from convspec.support import limits

if TYPE_CHECKING:
    from convspec.language.including import Includer

_BUILT_IN = {fold(kind): kind for kind in KINDS}


@dataclass(eq=False, repr=False)
class Item:
    """A layer as written. If its kind is unknown it has neither `layer` nor `block`."""

    tree: Tree
    key: Scalar
    kind: str = ""
    layer: type[Layer] | None = None
    block: Block | None = None
    rank: int | None = None
    placement: Entries = field(default_factory=dict)
    options: Entries = field(default_factory=dict)
    until: Entry | None = None
    children: "list[Item] | None" = None
    complete: bool = False
    inline: bool = False
    #: Validated options, kept where they hold no expression.
    constants: dict[type, Any] = field(default_factory=dict)
    #: For each time that its list was expanded, the scopes that it added there.
    uses: list[list[Scope]] = field(default_factory=list)

    @cached_property
    def spans(self) -> dict[str, Span]:
        return {key: entry.span for key, entry in (self.placement | self.options).items()}

    @cached_property
    def uses_index(self) -> set[str]:
        """The options of every layer whose values use `$i`."""
        return {key for key, entry in self.placement.items() if mentions(entry.value, r"\$i\b")}


class ItemReader:
    """Reads one spec. `items` also has those of the specs that it includes, whose readers have it
    as their `parent`, and whose blocks go by the `name` of the include."""

    def __init__(
        self, document: Document, parent: "ItemReader | None" = None, name: str = ""
    ) -> None:
        self.document = document
        self.problems = document.problems
        self.blocks: dict[str, Block] = {}
        self.items: list[Item] = parent.items if parent else []
        self._includer: Includer | None = parent._includer if parent else None
        self._qualifier = f"{name}." if parent else ""
        #: The includes that could not be read, whose blocks are therefore unknown.
        self._unread: set[str] = set()
        for key, written in document.named("include"):
            self._include(key, written)
        bodies = []
        for key, tree in document.named("blocks"):
            bodies.append(declare(self._qualifier + key.text, key, tree, document))
            self._add(key, bodies[-1][0])
        for block, body in bodies:
            block.items = self.read_list(body)
        self.layers = self.read_list(document.entries.get("layers"))

    def _include(self, key: Scalar, written: Tree) -> None:
        from convspec.language.including import Includer

        self._includer = self._includer or Includer(self.document.tree)
        check_name(key, self.problems)
        try:
            with self._includer.opened(written, self.problems) as tree:
                document = Document(tree, Overrides(), self.problems, self.document)
                reader = ItemReader(document, self, key.text)
        except SpecError as problem:
            if any(each.code == "limit-exceeded" for each in problem.diagnostics):
                raise
            self.problems += problem.diagnostics
            self._unread.add(fold(key.text))
            return
        if not document.complete:
            self._unread.add(fold(key.text))
        self._add(key, spec_as_block(self._qualifier + key.text, document, reader.layers))
        for folded, block in reader.blocks.items():
            if block.home is document:
                self.blocks.setdefault(f"{fold(key.text)}.{folded}", block)

    def _add(self, key: Scalar, block: Block) -> None:
        if twin := self.blocks.get(fold(key.text)):
            message = f"the blocks {quoted(twin.name)} and {quoted(key.text)} have the same name"
            note = "letter case, `_` and `-` do not count in a kind"
            self.problems.append(Diagnostic("duplicate-name", message, None, key.span, (note,)))
        self.blocks.setdefault(fold(key.text), block)

    def read_list(self, entry: Entry | None) -> list[Item]:
        if entry is None:
            return []
        if not isinstance(entry.value, Sequence):
            help = "start each layer with `- `, as in `- relu`"
            self.problems.append(
                Diagnostic("bad-structure", "`layers` must be a list", help, entry.span)
            )
            return [Item(entry.value, entry.key)]
        return [self._read_item(tree) for tree in entry.value.items]

    def _read_item(self, tree: Tree) -> Item:
        entries: list[tuple[Scalar, Tree | None]] = []
        if isinstance(tree, Mapping):
            entries += tree.entries
        elif isinstance(tree, Scalar) and not tree.is_null:
            entries.append((tree, None))
        if not entries:
            help = "write `kind`, `kind: VALUE` or `kind: {options}`"
            self.problems.append(
                Diagnostic("bad-structure", "this is not a layer", help, tree.span)
            )
            return Item(tree, Scalar("", True, tree.span))
        item = Item(tree, entries[0][0])
        if len(entries) > 1:
            self._refuse_level_options(item, entries)
            return item
        self.items.append(item)
        if len(self.items) > limits.LAYERS:
            raise past_limit("the number of layers", limits.LAYERS, tree.span)
        self._resolve_kind(item)
        self._read_options(item, entries[0][1])
        return item

    def _refuse_level_options(self, item: Item, entries: list[tuple[Scalar, Tree | None]]) -> None:
        """Keeps the name, wherever it was put, so that later layers can still refer to it."""
        kind, stray = entries[0][0], entries[1][0]
        message = f"{quoted(stray.text)} is level with {quoted(kind.text)}, not under it"
        help = f"indent the options under the kind, or write `{kind.text}: {{{stray.text}: …}}`"
        if fold(stray.text) in self.blocks or fold(stray.text) in _BUILT_IN:
            help += "\nif it is a layer of its own, start it with `- `"
        self.problems.append(Diagnostic("bad-structure", message, help, stray.span))
        inner = entries[0][1].entries if isinstance(entries[0][1], Mapping) else []
        for key, value in [*entries, *inner]:
            if fold(key.text) == "name" and value:
                item.placement["name"] = Entry(key, value)

    def _resolve_kind(self, item: Item) -> None:
        folded = fold(item.key.text)
        if block := self.blocks.get(folded):
            item.kind, item.block = block.name, block
            if block.is_spec and block.complete and "layers" not in block.home.entries:
                self._refuse_library(item, block)
            return
        if folded.partition(".")[0] in self._unread:
            return
        if folded not in _BUILT_IN and (suffix := re.fullmatch(r"(.+)([123])d", folded)):
            folded, item.rank = suffix[1], int(suffix[2])
        if folded in _BUILT_IN:
            item.kind = _BUILT_IN[folded]
            item.layer = KINDS[item.kind]
        elif len(self.problems) <= limits.REPORTED_ERRORS:
            names = (each.name.removeprefix(self._qualifier) for each in self.blocks.values())
            known = [*KINDS, *names]
            help = foreign_kind_help(folded) or did_you_mean(item.key.text, known)
            message = f"there is no layer kind or block {quoted(item.key.text)}"
            self.problems.append(
                yaml_mistakes.missing_space(item.key.text, item.key.span)
                or Diagnostic(
                    "unknown-kind", message, help or "define it under `blocks`", item.key.span
                )
            )

    def _refuse_library(self, item: Item, block: Block) -> None:
        item.block = None
        inner = [each.name for each in self.blocks.values() if each.home is block.home]
        message = f"{block.span.source.name} has no `layers` of its own"
        help = f"use one of its blocks: {choices(inner[1:])}" if inner[1:] else None
        self.problems.append(Diagnostic("unknown-kind", message, help, item.key.span))

    def _read_options(self, item: Item, value: Tree | None) -> None:
        own = list(item.block.args if item.block else item.layer.readers() if item.layer else [])
        main = item.layer.main if item.layer else next(iter(own), None)
        item.complete = bool(item.layer or (item.block and item.block.complete))
        problems = self.problems if item.complete else []
        entries: Entries = {}
        if isinstance(value, Mapping):
            shadowed = set(map(fold, own)) if item.block else ()
            ending = Ending.readers() if item.block and item.block.is_spec else {}
            common = [key for key in (*ending, *CommonOptions.readers()) if key not in shadowed]
            entries, complete = collect(value, [*own, *common], quoted(item.key.text), problems)
            item.complete &= complete
        elif value and not is_null(value):
            if main:
                entries = {main: Entry(item.key, value)}
            else:
                self._refuse_main_value(item, value, own, problems)
        for key, entry in entries.items():
            (item.options if key in own else item.placement)[key] = entry
        item.until = item.placement.pop("until", None)
        is_join = item.layer and issubclass(item.layer, Join)
        if is_join and (source := item.placement.pop("from", None)):
            message = f"{quoted(item.key.text)} takes no `from`"
            help = f"list every operand, as in `{item.kind}: [first, second]`"
            self.problems.append(Diagnostic("conflicting-options", message, help, source.key.span))
            item.complete = False
        if item.kind == "sequence" and item.layer:
            if item.complete and "layers" not in item.options:
                self.problems.append(missing_option(item.key, "layers"))
                item.complete = False
            item.children = self.read_list(item.options.pop("layers", None))
            item.inline = read_inline(item.options.pop("inline", None), self.problems)
        item.inline |= bool(item.block and item.block.inline)
        self._check_placement(item)

    def _check_placement(self, item: Item) -> None:
        for key, needed in {"parallel": ["repeat"], "otherwise": ["when", "repeat"]}.items():
            if key in item.placement and item.complete and not item.placement.keys() & needed:
                message = f"`{key}` means nothing without `{needed[0]}`"
                span = item.placement[key].key.span
                self.problems.append(Diagnostic("conflicting-options", message, "remove it", span))
        for key in ("name", "share") if item.inline else ():
            if refused := item.placement.pop(key, None):
                message = f"an inline list has no path of its own, so it takes no `{key}`"
                self.problems.append(
                    Diagnostic("conflicting-options", message, span=refused.key.span)
                )

    @staticmethod
    def _refuse_main_value(
        item: Item, value: Tree, own: list[str], problems: list[Diagnostic]
    ) -> None:
        item.complete = False
        options = ", ".join(f"{key}: …" for key in own[:2])
        help = (
            f"write `{item.key.text}: {{{options}}}`" if own else f"write `- {item.key.text}` alone"
        )
        problems.append(
            (isinstance(value, Scalar) and yaml_mistakes.missing_space(value.text, value.span))
            or Diagnostic(
                "bad-structure", f"{quoted(item.key.text)} takes no bare value", help, value.span
            )
        )
