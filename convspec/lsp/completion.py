"""Completion of keys, words, layer names and variables."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lsprotocol import types
from lsprotocol.types import CompletionItemKind as Icon

from convspec.diagnostics.wording import quoted, shape_text
from convspec.language.expressions import UNKNOWN, TensorInfo
from convspec.language.tree import fold
from convspec.lsp.buffer import Buffer
from convspec.lsp.cursor import Cursor, cursor_at
from convspec.lsp.grammar import Expected
from convspec.lsp.positions import Edit
from convspec.lsp.visibility import layer_at, layers_to_name, variables_in_sight

TRIGGERS = ["$", ".", "{", "["]
#: Stands in for the word that is being typed, so that it can be found in the tree.
_MARK = "convspec_cursor"
_LONGEST_LINE = 2_000


class Offer(NamedTuple):
    """`suffix` is typed after the label."""

    label: str
    icon: Icon
    detail: str | None = None
    about: str = ""
    suffix: str = ""


def completions(buffer: Buffer, position: types.Position) -> list[types.CompletionItem]:
    text, offset = buffer.text, buffer.text.offset(position)
    line_start, line_end = text.line_around(offset)
    before, after = text.string[line_start:offset], text.string[offset:line_end]
    if line_end - line_start > _LONGEST_LINE:
        return []
    match = re.search(r"\$[\w.]*$", before) or re.search(r"\w[\w.*-]*$", before)
    typed, rest = match[0] if match else "", re.sub(r"^\w*", "", after)
    start, end = offset - len(typed), line_end - len(rest)
    cursor = _marked_cursor(buffer, start, end)
    if not cursor:
        return []
    holder, _, last = typed.rpartition(".")
    expected = Expected.at(cursor)
    if typed.startswith("$"):
        offers, last = _variables(cursor), typed
    elif expected.names_a_layer and not cursor.mapping:
        offers = _layers(cursor, holder)
    elif cursor.word.text.startswith(_MARK):
        starts_line = not text.string[line_start:start].strip()
        offers, last = _keys_and_words(cursor, expected, starts_line, rest), typed
    else:
        return []
    replaced = text.between(offset - len(last), end)
    return [
        types.CompletionItem(
            offer.label,
            kind=offer.icon,
            detail=offer.detail,
            documentation=types.MarkupContent(types.MarkupKind.Markdown, offer.about),
            sort_text=f"{index:05}",
            text_edit=types.TextEdit(replaced, offer.label + offer.suffix),
        )
        for index, offer in enumerate(offers)
    ]


def _marked_cursor(buffer: Buffer, start: int, end: int) -> Cursor | None:
    """The cursor in a copy whose line is finished: as it is, as a key, or with brackets closed."""
    line_start, line_end = buffer.text.line_around(start)
    closers: list[str] = []
    for character in buffer.text.string[line_start:start]:
        if character in "[{":
            closers.insert(0, "]" if character == "[" else "}")
        elif character in "]}" or closers[:1] == [character]:
            closers = closers[1:]
        elif character in "\"'":
            closers.insert(0, character)
    endings = [
        Edit(start, end, _MARK),
        Edit(start, end, f"{_MARK}: "),
        Edit(start, line_end, _MARK + "".join(closers)),
    ]
    for ending in endings:
        cursor = cursor_at(buffer.with_text(buffer.text.edited([ending])), start)
        if cursor and _MARK in cursor.word.text:
            return cursor
    return None


def _keys_and_words(
    cursor: Cursor, expected: Expected, starts_line: bool, rest: str
) -> Iterator[Offer]:
    words = [] if cursor.mapping else expected.words
    keys = expected.keys if cursor.mapping or starts_line or expected.is_layer else {}
    written = {fold(key.text) for key, _ in cursor.mapping.entries} if cursor.mapping else set()
    blocks = {block.name: block for block in expected.blocks} if expected.is_layer else {}
    for key in keys:
        if fold(key) not in written:
            stands_alone = not blocks[key].args if key in blocks else key in words
            suffix = "" if stands_alone or rest.lstrip().startswith(":") else ": "
            icon = Icon.Function if expected.is_layer else Icon.Property
            about = expected.under(key).description
            yield Offer(key, Icon.Module if key in blocks else icon, None, about, suffix)
    yield from (Offer(word, Icon.EnumMember) for word in words if word not in keys)


def _layers(cursor: Cursor, holder: str) -> Iterator[Offer]:
    """The latest first. Positions are offered only after a dot, where they are the usual way."""
    if holder:
        found = layer_at(cursor, holder)
        names = found.parts() if found else {}
    else:
        in_sight = reversed(layers_to_name(cursor).items())
        names = {name: layer for name, layer in in_sight if not name.isdigit()}
    for name, layer in names.items():
        yield Offer(name, Icon.Reference, shape_text(layer.tensor.shape) if layer.tensor else None)


def _variables(cursor: Cursor) -> Iterator[Offer]:
    for name, variable in variables_in_sight(cursor).items():
        if variable.is_tensor:
            yield from (Offer(f"${name}.{field}", Icon.Field) for field in TensorInfo._fields)
        else:
            value = None if variable.value is UNKNOWN else quoted(variable.value).strip("`")
            yield Offer(f"${name}", Icon.Variable, value)
