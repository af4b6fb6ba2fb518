"""Go to definition: of an include, a block, an arg, a var or a layer."""

from lsprotocol import types

from convspec.diagnostics import Span
from convspec.language.tree import fold
from convspec.lsp.cursor import Cursor
from convspec.lsp.visibility import arg_span, meaning_at


def definition(cursor: Cursor) -> types.Location | None:
    meaning = meaning_at(cursor)
    span = meaning[1].span if meaning else _block_or_arg(cursor)
    return cursor.buffer.location(span) if span else None


def _block_or_arg(cursor: Cursor) -> Span | None:
    if cursor.section == "include" and len(cursor.keys) > 1 and cursor.buffer.checked:
        included = cursor.buffer.checked.written.blocks.get(fold(cursor.keys[1].text))
        return included.span if included else None
    item = cursor.items[-1] if cursor.items else None
    if not item or not item.block:
        return None
    if cursor.word.span == item.key.span:
        return item.block.span
    for name, given in item.options.items():
        if cursor.word.span == given.key.span:
            return arg_span(item.block, name)
    return None
