"""What a word means, and the arithmetic of the layer that it is part of."""

from collections.abc import Iterator

from lsprotocol import types

from convspec.analysis.facts import layer_facts, shape_change
from convspec.analysis.sizes import sizes
from convspec.diagnostics import SpecError
from convspec.diagnostics.render import printable
from convspec.diagnostics.wording import shape_text, shortened
from convspec.language.expansion.items import Item
from convspec.language.expressions import UNKNOWN
from convspec.lsp.buffer import Buffer
from convspec.lsp.cursor import Cursor
from convspec.lsp.grammar import Expected
from convspec.lsp.hints import first_use
from convspec.lsp.visibility import NamedLayer, Variable, meaning_at


def hover(cursor: Cursor) -> types.Hover | None:
    buffer, meaning = cursor.buffer, meaning_at(cursor)
    parts = [_code(_value(*meaning) if meaning else []), _documentation(cursor)]
    if cursor.items:
        parts.append(_code(list(_arithmetic(buffer, cursor.items[-1]))))
    elif cursor.section in ("input", "inputs"):
        parts.append(_code(_sizes(buffer)))
    if not any(parts):
        return None
    content = types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(filter(None, parts)))
    return types.Hover(content, buffer.text.range(cursor.word.span))


def _value(name: str, meaning: NamedLayer | Variable) -> list[str]:
    if isinstance(meaning, NamedLayer):
        return [f"{name} is {shape_text(meaning.tensor.shape)}"] if meaning.tensor else []
    return [] if meaning.value is UNKNOWN else [f"{name} = {shortened(str(meaning.value), 200)}"]


def _documentation(cursor: Cursor) -> str:
    """Of the word if it is a key or a kind, and otherwise of the key that it is under."""
    item = cursor.buffer.items.get(cursor.word.span)
    if item or cursor.mapping:
        return Expected.at(cursor).under(item.kind if item else cursor.word.text).description
    trail = cursor.trail
    while trail and isinstance(trail[-1], int):
        trail = trail[:-1]
    return Expected.at(cursor._replace(trail=trail)).description


def _arithmetic(buffer: Buffer, item: Item) -> Iterator[str]:
    scopes = first_use(item)
    if not scopes or not (row := buffer.rows[scopes[0]]).shape:
        return
    placed = sum(map(len, item.uses))
    which = f", the first of {placed:,}" if placed > 1 else ""
    yield f"{row.name} ({row.kind}{which}): {shape_change(row)}"
    for title, lines in layer_facts(row):
        for index, line in enumerate(lines):
            yield f"{'' if index else title:<17}{line}"


def _sizes(buffer: Buffer) -> list[str]:
    if not buffer.checked or not buffer.checked.whole:
        return []
    try:
        return [
            "Sizes that work with the same weights",
            *sizes(buffer.checked.graph).text().split("\n"),
        ]
    except SpecError as problem:
        return [problem.diagnostics[0].message]


def _code(lines: list[str]) -> str:
    """A fence longer than any run of backticks inside keeps the user's names from being markup."""
    text = "\n".join(map(printable, lines))
    fence = "```"
    while fence in text:
        fence += "`"
    return f"{fence}text\n{text}\n{fence}" if lines else ""
