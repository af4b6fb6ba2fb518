"""The text of a spec, with one layer on each line."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from convspec.importer.block_args import Multiple
from convspec.importer.blocks import DraftBlock
from convspec.importer.outline import DraftEntry
from convspec.language.kinds import KINDS

_FIRST = ("name", "from", "share", "repeat")


def spec_text(top: Mapping[str, Any], blocks: Mapping[str, DraftBlock], root: DraftEntry) -> str:
    """`top` holds the other keys of the top level."""
    lines = [f"{key}: {_flow(value)}" for key, value in top.items() if key != "outputs"]
    if blocks:
        lines += ["", "blocks:"]
    for name, block in blocks.items():
        lines.append(f"  {name}:")
        if block.args:
            lines.append(f"    args: {_flow(block.args)}")
        lines += ["    layers:", *_list(block.entries, "    ")]
    lines += ["", "layers:", *_list(root.children, "")]
    if isinstance(outputs := top.get("outputs"), Mapping) and len(outputs) > 1:
        lines += ["outputs:", *(f"  {_flow(key)}: {_flow(each)}" for key, each in outputs.items())]
    elif outputs:
        lines.append(f"outputs: {_flow(outputs)}")
    return "\n".join([*lines, ""])


def _list(entries: list[DraftEntry], indent: str) -> Iterator[str]:
    for entry in entries:
        options = {"name": entry.name} if entry.name else {}
        options |= {
            key: entry.options[key] for key in _FIRST if key in entry.options
        } | entry.options
        options = {key: each for key, each in options.items() if each != entry.defaults.get(key)}
        start = f"{indent}  - {entry.kind}"
        if entry.children:
            yield f"{start}:"
            yield from (f"{indent}      {key}: {_flow(value)}" for key, value in options.items())
            if options:
                yield f"{indent}      layers:"
            yield from _list(entry.children, indent + " " * (6 if options else 4))
        elif entry.kind in KINDS and [*options] == [KINDS[entry.kind].main]:
            yield f"{start}: {_flow(*options.values())}"
        else:
            yield f"{start}: {_flow(options)}" if options else start


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_flow(key)}: {_flow(each)}' for key, each in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, Multiple):
        return str(value)
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"\w[\w.=-]*", value) and value.lower() != "null":
        return value
    escaped = (
        each if each.isprintable() and each not in '"\\' else f"\\U{ord(each):08x}"
        for each in value
    )
    return f'"{"".join(escaped)}"'
