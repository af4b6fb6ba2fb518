"""Writing repeated structure once. No layer's path changes, so the weights keep their names."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from convspec.importer.block_args import BlockArg, args_of
from convspec.importer.module_paths import ModulePath, identifier
from convspec.importer.outline import DraftEntry
from convspec.language.tree import fold
from convspec.support.unique_names import UniqueNames

REFERENCES = ("from", "of", "like", "share")
#: With more args than this, a call is harder to read than the layers that it stands for.
_MOST_ARGS = 7
_CONTAINERS = ("", "ModuleDict", "ModuleList", "Sequential")


class DraftBlock(NamedTuple):
    """`args` maps each arg to its default, or to None if it is required."""

    args: dict[str, Any]
    entries: list[DraftEntry]


def extract_blocks(root: DraftEntry, classes: Mapping[ModulePath, str]) -> dict[str, DraftBlock]:
    """Sequences of one structure become calls of one block. The largest go first, and those inside
    its body are still candidates. `classes` names the class of each module, where that is known."""
    alike: dict[Hashable, list[DraftEntry]] = {}
    for entry in root.walk():
        if (
            entry.parent
            and entry.closed
            and any(child.layer or child.name for child in entry.children)
        ):
            alike.setdefault(_structure(entry), []).append(entry)
    blocks: dict[str, DraftBlock] = {}
    gone: set[DraftEntry] = set()
    names = UniqueNames(separator="_")
    for group in sorted(alike.values(), key=lambda group: -len([*group[0].walk()])):
        copies = [entry for entry in group if entry not in gone]
        if len(copies) > 1 and len(args := args_of(copies)) <= _MOST_ARGS:
            gone.update(inner for entry in copies[1:] for inner in entry.walk())
            name = _block_name(copies, classes, names)
            blocks[name] = _define(name, copies, args)
    for block in blocks.values():
        block.entries[:] = _repeated(block.entries)
    root.children = _repeated(root.children)
    return blocks


def _block_name(
    copies: list[DraftEntry], classes: Mapping[ModulePath, str], folded: UniqueNames
) -> str:
    """After the class or the names of its modules, if they agree, or else its first layer."""
    kinds = [entry.kind for entry in copies[0].walk() if entry.layer]
    stems = {re.sub(r"_?[\d-].*", "", entry.stem).lower() for entry in copies}
    known = {classes.get(entry.module, "") for entry in copies}
    if len(known) == 1 and known.isdisjoint(_CONTAINERS):
        stems = {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", identifier(known.pop())).strip("_").lower()}
    stem = stems.pop() if len(stems) == 1 and "" not in stems else kinds[0]
    wanted = stem if "block" in stem else f"{stem}_block"
    if (kinds[0], kinds[-1]) == ("global_avg_pool", "mul"):
        wanted = "squeeze_excite"
    # Kinds are compared without `_`, so they must differ without it.
    return wanted + folded.new(fold(wanted)).removeprefix(fold(wanted))


def _structure(entry: DraftEntry) -> Hashable:
    return tuple(
        (
            child.kind,
            child.name,
            tuple(child.options),
            tuple(repr(child.options.get(key)) for key in REFERENCES),
            _structure(child),
        )
        for child in entry.children
    )


def _define(name: str, copies: list[DraftEntry], args: list[BlockArg]) -> DraftBlock:
    block, taken = DraftBlock({}, copies[0].children), UniqueNames(separator="_")
    per_key = Counter(arg.key for arg in args)
    for key, values, uses in args:
        first = uses[0].entry
        owner = re.sub(r"[^a-z0-9_]|^\d+", "", (first.name or "").lower())
        arg = taken.new(key if per_key[key] == 1 or not owner else f"{owner}_{key}")
        default = first.defaults.get(key)
        block.args[arg] = default if default in values else None
        for use in uses:
            use.refer_to(arg)
        for entry, value in zip(copies, values, strict=True):
            entry.options[arg] = value
    for entry in copies:
        entry.kind, entry.children, entry.defaults = name, [], block.args
    return block


def _repeated(entries: list[DraftEntry]) -> list[DraftEntry]:
    """Equal neighbours become one entry with `repeat`."""

    def likeness(entry: DraftEntry) -> object:
        anchored = entry.name or entry.children or entry.options.keys() & REFERENCES
        return entry if anchored else (entry.kind, entry.options)

    merged = []
    for _, (first, *others) in groupby(entries, likeness):
        first.children = _repeated(first.children)
        only = first.children[0] if len(first.children) == 1 else None
        if only and first.name and "repeat" in only.options:
            first.kind, first.defaults, first.children = only.kind, only.defaults, []
            first.options |= only.options
        if others:
            first.options["repeat"] = 1 + len(others)
        merged.append(first)
    return merged
