"""Python as text: literals, names, docstrings and line breaks. A user's text stays text."""

import keyword
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

WIDTH = 99
INDENT = "    "
_STRING_OR_MARK = re.compile(r'"(?:\\.|[^"\\])*"|[][(){},]')


class Code(str):
    """A value that is written as it stands."""


def escaped(text: str) -> str:
    """Safe between double quotes, and with nothing in it that cannot be seen."""
    return "".join('\\"' if each == '"' else repr(each)[1:-1] for each in text)


def literal(value: object) -> str:
    match value:
        case Code():
            return value
        case str():
            return f'"{escaped(value)}"'
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case (only,):
            return f"({literal(only)},)"
        case tuple():
            return f"({', '.join(map(literal, value))})"
        case float() if math.isinf(value):
            return "torch.inf" if value > 0 else "-torch.inf"
        case float():
            return repr(value).replace("e-0", "e-")
    return repr(value)


def rounded(value: object) -> object:
    """Without the noise of arithmetic, as in 0.07500000000000001."""
    return float(f"{value:.12g}") if isinstance(value, float) else value


def is_identifier(name: str) -> bool:
    """Python normalises identifiers, so one that this changes would come to mean another."""
    plain = name.isidentifier() and name.isprintable() and not keyword.iskeyword(name)
    return plain and unicodedata.is_normalized("NFKC", name)


def identifier(text: str, otherwise: str) -> str:
    """A short identifier that reads like the text."""
    letters = (each if f"a{each}".isidentifier() else "_" for each in text[:40])
    name = re.sub("_+", "_", unicodedata.normalize("NFKC", "".join(letters))).strip("_")
    options = (name, f"{name}_", f"{otherwise}_{name}") if name else ()
    return next(filter(is_identifier, options), otherwise)


def docstring(paragraphs: Iterable[str], indent: str = "") -> list[str]:
    # Escapes are added after wrapping, so that none is cut in two.
    lines: list[str] = []
    for paragraph in filter(str.strip, paragraphs):
        room = WIDTH - len(indent) - 6
        for line in textwrap.wrap(paragraph, room, break_on_hyphens=False):
            fits = len(escaped(line)) <= room
            lines += map(escaped, [line] if fits else textwrap.wrap(line, _room_for(line, room)))
        lines.append("")
    if len(lines) == 2:
        return [f'{indent}"""{lines[0]}"""']
    lines[0], lines[-1] = f'"""{lines[0]}', '"""'
    return [line and indent + line for line in lines]


def _room_for(line: str, room: int) -> int:
    return room // max(len(escaped(each)) for each in line)


def wrapped(code: str, indent: str, comment: str = "") -> list[str]:
    """One statement or list item, broken inside its brackets where it is too long."""
    note = comment and f"  # {comment}"
    if len(indent + code + note) <= WIDTH:
        return [indent + code + note]
    head, items, tail = _split(code)
    if not items:
        return [f"{indent}# {comment}", indent + code] if comment else [indent + code]
    inner, lines = indent + INDENT, []
    if len(items) == 1 and items[0].startswith("[") and items[0].endswith("]"):
        opening, items, closing = _split(items[0])
        head, tail = head + opening, closing + tail
    if len(inner + ", ".join(items)) <= WIDTH:
        lines = [inner + ", ".join(items)]
    elif len(items) == 1:
        lines = wrapped(items[0], inner)
    elif len(items) > 8 and max(map(len, items)) < 40:
        lines = _filled(items, inner)
    else:
        lines = [line for item in items for line in wrapped(f"{item},", inner)]
    return [*wrapped(head, indent, comment), *lines, *wrapped(tail, indent)]


def _filled(items: list[str], indent: str) -> list[str]:
    lines = [f"{indent}{items[0]},"]
    for item in items[1:]:
        if len(lines[-1]) + len(item) + 2 <= WIDTH:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{indent}{item},")
    return lines


def _split(code: str) -> tuple[str, list[str], str]:
    """The code up to its longest pair of brackets, the items in them, and the rest."""
    best: list[int] = []
    open_pairs: list[list[int]] = []
    for mark in _STRING_OR_MARK.finditer(code):
        if mark[0] in ("(", "[", "{"):
            open_pairs.append([mark.start()])
        elif mark[0] == "," and open_pairs:
            open_pairs[-1].append(mark.start())
        elif mark[0] in (")", "]", "}") and open_pairs:
            cuts = [*open_pairs.pop(), mark.start()]
            if not best or cuts[-1] - cuts[0] >= best[-1] - best[0]:
                best = cuts
    if not best or best[-1] - best[0] < 2:
        return code, [], ""
    items = [code[start + 1 : stop].strip() for start, stop in pairwise(best)]
    if not items[-1]:
        items[-2:] = [f"{items[-2]},"]
    return code[: best[0] + 1], items, code[best[-1] :]
