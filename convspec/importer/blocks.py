"""Writing repeated structure once. No layer's path changes, so the weights keep their names."""

import re
from collections import Counter
from collections.abc import Hashable
from itertools import groupby
from typing import Any, NamedTuple

from convspec.importer.outline import Item
from convspec.language.tree import fold
from convspec.support.unique_names import UniqueNames

REFERENCES = ("from", "of", "like", "share")
#: With more args than this, a call is harder to read than the layers that it stands for.
_MOST_ARGS = 7


class Block(NamedTuple):
    """An arg's default is None if it has none."""

    args: dict[str, Any]
    items: list[Item]


def extract_blocks(root: Item) -> dict[str, Block]:
    """Sequences of one structure become calls of one block. The largest go first, and those inside
    its body are still candidates."""
    alike: dict[Hashable, list[Item]] = {}
    for item in root.walk():
        if (
            item.parent
            and item.closed
            and any(child.layer or child.name for child in item.children)
        ):
            alike.setdefault(_structure(item), []).append(item)
    blocks: dict[str, Block] = {}
    gone: set[Item] = set()
    names = UniqueNames(separator="_")
    for group in sorted(alike.values(), key=lambda group: -len([*group[0].walk()])):
        copies = [item for item in group if item not in gone]
        if len(copies) > 1 and (args := _arguments(copies)) is not None:
            gone.update(inner for item in copies[1:] for inner in item.walk())
            name = _block_name(copies, names)
            blocks[name] = _define(name, copies, args)
    for block in blocks.values():
        block.items[:] = _repeated(block.items)
    root.children = _repeated(root.children)
    return blocks


def _block_name(copies: list[Item], folded: UniqueNames) -> str:
    """After the modules that use it, if they agree, and otherwise after its first layer."""
    kinds = [item.kind for item in copies[0].walk() if item.layer]
    stems = {re.sub(r"_?\d.*", "", item.stem).lower() for item in copies}
    stem = (len(stems) == 1 and stems.pop()) or kinds[0]
    wanted = stem if "block" in stem else f"{stem}_block"
    if (kinds[0], kinds[-1]) == ("global_avg_pool", "mul"):
        wanted = "squeeze_excite"
    # Kinds are compared without `_`, so they must differ without it.
    return wanted + folded.new(fold(wanted)).removeprefix(fold(wanted))


def _structure(item: Item) -> Hashable:
    return tuple(
        (
            child.kind,
            child.name,
            tuple((key, repr(value) * (key in REFERENCES)) for key, value in child.options.items()),
            _structure(child),
        )
        for child in item.children
    )


class _Argument(NamedTuple):
    key: str
    values: list[Any]
    users: list[Item]


def _arguments(copies: list[Item]) -> list[_Argument] | None:
    """The options that differ between copies. Those that always differ alike are one arg."""
    found: dict[tuple[str, str], _Argument] = {}
    for first, *others in zip(*([*item.walk()][1:] for item in copies), strict=True):
        for key, value in first.options.items():
            values = [value, *(other.options[key] for other in others)]
            if str(value).startswith("$") or any(each != value for each in values):
                found.setdefault((key, repr(values)), _Argument(key, values, [])).users.append(
                    first
                )
    return [*found.values()] if len(found) <= _MOST_ARGS else None


def _define(name: str, copies: list[Item], arguments: list[_Argument]) -> Block:
    block, taken = Block({}, copies[0].children), UniqueNames(separator="_")
    uses = Counter(argument.key for argument in arguments)
    for key, values, users in arguments:
        owner = re.sub(r"[^a-z0-9_]|^\d+", "", (users[0].name or "").lower())
        arg = taken.new(key if uses[key] == 1 or not owner else f"{owner}_{key}")
        default = users[0].defaults.get(key)
        block.args[arg] = default if default in values else None
        for user in users:
            user.options[key] = f"${arg}"
        for item, value in zip(copies, values, strict=True):
            item.options[arg] = value
    for item in copies:
        item.kind, item.children, item.defaults = name, [], block.args
    return block


def _repeated(items: list[Item]) -> list[Item]:
    """Equal neighbours become one item with `repeat`."""

    def likeness(item: Item) -> object:
        anchored = item.name or item.children or item.options.keys() & REFERENCES
        return item if anchored else (item.kind, item.options)

    merged = []
    for _, (first, *others) in groupby(items, likeness):
        first.children = _repeated(first.children)
        only = first.children[0] if len(first.children) == 1 else None
        if only and first.name and "repeat" in only.options:
            first.kind, first.defaults, first.children = only.kind, only.defaults, []
            first.options |= only.options
        if others:
            first.options["repeat"] = 1 + len(others)
        merged.append(first)
    return merged
