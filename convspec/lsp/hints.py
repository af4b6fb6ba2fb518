"""Each layer's output and parameters, after the layer."""

from lsprotocol import types

from convspec.diagnostics.wording import count, shape_text
from convspec.graph import Scope
from convspec.language.expansion.items import Item
from convspec.lsp.buffer import Buffer


def hints(buffer: Buffer, visible: types.Range) -> list[types.InlayHint]:
    found = []
    for item in buffer.items.values():
        place = buffer.text.position(_place(buffer, item))
        if visible.start.line <= place.line <= visible.end.line and (text := label(buffer, item)):
            found.append(types.InlayHint(place, f"→ {text}", padding_left=True))
    return found


def first_use(item: Item) -> list[Scope]:
    """What the layer made the first time that it was not left out: several, if it repeats."""
    return next(filter(None, item.uses), [])


def label(buffer: Buffer, item: Item) -> str | None:
    """None where a mistake leaves the output unknown."""
    rows = [buffer.rows[scope] for scope in first_use(item)]
    if not rows:
        return "left out" if item.uses and buffer.checked and buffer.checked.whole else None
    if not rows[-1].shape:
        return None
    parts = [shape_text(rows[-1].shape)]
    if params := sum(row.params for row in rows):
        parts.append(count(params, "param"))
    if (uses := sum(map(bool, item.uses))) > 1:
        parts.append(f"first of {uses:,}")
    return " · ".join(parts)


def _place(buffer: Buffer, item: Item) -> int:
    """After the layer, or after its first line if it takes several."""
    _, line_end = buffer.text.line_around(buffer.text.end(item.key.span))
    return min(buffer.text.end_of(item.tree), line_end)
