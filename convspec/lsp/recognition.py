"""Telling a spec from the other YAML files of a project."""

import re

from convspec.diagnostics.wording import nearest
from convspec.language.document import STRUCTURE_KEYS
from convspec.language.kinds import KINDS
from convspec.language.models import Header
from convspec.language.schema import SCHEMA_FILE
from convspec.language.tree import Mapping, Scalar, Sequence, Tree, fold
from convspec.lsp.buffer import Buffer
from convspec.lsp.cursor import entry_at

_SHAPE = re.compile(r"""\[\s*["']?(\w+=)?[\d$]|\d[x×]\d""")
_LIKENESS = 0.8


def is_spec(buffer: Buffer) -> bool:
    """A spec says that it is one, or shows two of three signs: an input with a shape, a list of
    `layers` with a kind that we know, and no top-level key that is foreign to us."""
    text = buffer.source.text
    if (
        re.search(r"\.convspec\.ya?ml$", buffer.source.name)
        or re.search(r"(?m)^convspec: *\d", text)
        or re.match(rf"#.*{re.escape(SCHEMA_FILE)}", text)
    ):
        return True
    if not re.search(r"(?i)\b(inputs?|layers)\b", text):
        return False
    if not isinstance(buffer.tree, Mapping):
        return all(re.search(rf"(?m)^{key}:", text) for key in ("inputs?", "layers"))
    entries = {fold(key.text): value for key, value in buffer.tree.entries}
    given = entries.get("input") or entries.get("inputs")
    start, end = (buffer.text.start(given.span), buffer.text.end(given.span)) if given else (0, 0)
    keys = [*STRUCTURE_KEYS, *Header.readers()]
    signs = (
        bool(_SHAPE.search(buffer.text.string, start, end)),
        _has_a_known_kind(buffer.tree),
        all(nearest(key, keys, _LIKENESS) for key in entries),
    )
    return sum(signs) >= 2


def _has_a_known_kind(tree: Mapping) -> bool:
    """In its own layers, or in those of a block."""
    blocks, included = _named(tree, "blocks"), _named(tree, "include")
    known = {fold(kind) for kind in (*KINDS, *blocks, *included)}
    lists = [entry[1] for each in (tree, *blocks.values()) if (entry := entry_at(each, "layers"))]
    items = [item for each in lists if isinstance(each, Sequence) for item in each.items]
    kinds = [
        item.entries[0][0] if isinstance(item, Mapping) and len(item.entries) == 1 else item
        for item in items
    ]
    return any(isinstance(kind, Scalar) and fold(kind.text) in known for kind in kinds)


def _named(tree: Mapping, section: str) -> dict[str, Tree]:
    _, value = entry_at(tree, section) or (None, None)
    return {key.text: each for key, each in value.entries} if isinstance(value, Mapping) else {}
