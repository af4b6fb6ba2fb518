"""The word at a place in a spec, and the keys that lead to it."""

from collections.abc import Iterator
from typing import NamedTuple

from convspec.language.expansion.blocks import Block
from convspec.language.expansion.items import Item
from convspec.language.tree import Mapping, Scalar, Sequence, Tree, fold
from convspec.lsp.buffer import Buffer

Trail = tuple[Scalar | int, ...]


class Cursor(NamedTuple):
    """`trail` has the key or the list index of each collection around `word`, outermost first.
    `mapping` is the one that the word is a key of, if it is a key."""

    buffer: Buffer
    offset: int
    word: Scalar
    trail: Trail
    mapping: Mapping | None

    @property
    def keys(self) -> list[Scalar]:
        """The keys that lead to the word, which is the last of them if it is a key itself."""
        keys = [step for step in self.trail if isinstance(step, Scalar)]
        return [*keys, self.word] if self.mapping else keys

    @property
    def section(self) -> str:
        """The top-level key."""
        return fold(self.keys[0].text) if self.keys else ""

    @property
    def items(self) -> list[Item]:
        """The written layers around the word, outermost first."""
        spans = dict.fromkeys(each.span for each in [*self.keys, self.word])
        return [self.buffer.items[span] for span in spans if span in self.buffer.items]

    @property
    def block(self) -> Block | None:
        """The block whose definition holds the word."""
        if self.section != "blocks" or len(self.keys) < 2 or not self.buffer.checked:
            return None
        return self.buffer.checked.written.blocks.get(fold(self.keys[1].text))


def cursor_at(buffer: Buffer, offset: int) -> Cursor | None:
    for word, trail, mapping in _words(buffer.tree, ()) if buffer.tree else ():
        if word.text and buffer.text.start(word.span) <= offset <= buffer.text.end(word.span):
            return Cursor(buffer, offset, word, trail, mapping)
    return None


def entry_at(tree: Tree | None, *keys: str) -> tuple[Scalar, Tree] | None:
    """The key and the value at the end of a path of keys."""
    found = None
    for wanted in keys:
        entries = tree.entries if isinstance(tree, Mapping) else []
        found = next((each for each in entries if fold(each[0].text) == fold(wanted)), None)
        tree = found[1] if found else None
    return found


def _words(tree: Tree, trail: Trail) -> Iterator[tuple[Scalar, Trail, Mapping | None]]:
    if isinstance(tree, Scalar):
        yield tree, trail, None
    elif isinstance(tree, Sequence):
        for index, item in enumerate(tree.items):
            yield from _words(item, (*trail, index))
    else:
        for key, value in tree.entries:
            yield key, trail, tree
            yield from _words(value, (*trail, key))
