"""The text of a spec, with one layer on each line."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from convspec.importer.blocks import Block
from convspec.importer.outline import Item
from convspec.language.kinds import KINDS

_FIRST = ("name", "from", "share", "repeat")


def spec_text(top: Mapping[str, Any], blocks: Mapping[str, Block], root: Item) -> str:
    """`top` holds the other keys of the top level."""
    lines = [f"{key}: {_flow(value)}" for key, value in top.items() if key != "outputs"]
    lines += ["", "blocks:"] * bool(blocks)
    for name, block in blocks.items():
        lines += [f"  {name}:", *[f"    args: {_flow(block.args)}"] * bool(block.args)]
        lines += ["    layers:", *_list(block.items, "    ")]
    lines += ["", "layers:", *_list(root.children, "")]
    lines += [f"outputs: {_flow(top['outputs'])}"] if "outputs" in top else []
    return "\n".join([*lines, ""])


def _list(items: list[Item], indent: str) -> Iterator[str]:
    for item in items:
        options = {"name": item.name} if item.name else {}
        options |= {key: item.options[key] for key in _FIRST if key in item.options} | item.options
        options = {key: each for key, each in options.items() if each != item.defaults.get(key)}
        start = f"{indent}  - {item.kind}"
        if item.children:
            yield f"{start}:"
            yield from (f"{indent}      {key}: {_flow(value)}" for key, value in options.items())
            yield from [f"{indent}      layers:"] * bool(options)
            yield from _list(item.children, indent + " " * (6 if options else 4))
        elif item.kind in KINDS and [*options] == [KINDS[item.kind].main]:
            yield f"{start}: {_flow(*options.values())}"
        else:
            yield f"{start}: {_flow(options)}" if options else start


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key}: {_flow(each)}' for key, each in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"[\w$][\w.=-]*", value) and value.lower() != "null":
        return value
    escaped = (
        each if each.isprintable() and each not in '"\\' else f"\\U{ord(each):08x}"
        for each in value
    )
    return f'"{"".join(escaped)}"'
