"""Places in a text, as YAML counts them and as the client does.

YAML counts characters, and also ends a line at U+0085, U+2028 and U+2029. A client counts the code
units of the encoding that it chose. Both are converted through offsets into the text.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from lsprotocol.types import Position, Range
from pygls.workspace import PositionCodec

from convspec.diagnostics import Span
from convspec.language.tree import Mapping, Scalar, Tree

BYTE_ORDER_MARK = "\ufeff"
_OPENS_BRACKET = re.compile(r"(&\S+\s+)?[\[{]")


class Edit(NamedTuple):
    """Replaces the text between two offsets."""

    start: int
    end: int
    text: str


class TextMap:
    def __init__(self, string: str, codec: PositionCodec) -> None:
        self.string = string
        self.codec = codec
        self._client_starts = [0, *(each.end() for each in re.finditer("\r\n|[\r\n]", string))]
        self._yaml_starts = [
            int(string.startswith(BYTE_ORDER_MARK)),
            *(each.end() for each in re.finditer("\r\n|[\r\n\x85\u2028\u2029]", string)),
        ]

    @property
    def newline(self) -> str:
        return "\r\n" if "\r\n" in self.string else "\n"

    def start(self, span: Span) -> int:
        return self._yaml_offset(span.line, span.column)

    def end(self, span: Span) -> int:
        return self._yaml_offset(span.end_line, span.end_column)

    def end_of(self, tree: Tree) -> int:
        """Where the last value ends. An indented collection's own span runs on to the next line."""
        if isinstance(tree, Scalar) or self.in_brackets(tree):
            return self.end(tree.span)
        parts = chain(*tree.entries[-1:]) if isinstance(tree, Mapping) else tree.items[-1:]
        return max([self.start(tree.span), *map(self.end_of, parts)])

    def in_brackets(self, tree: Tree) -> bool:
        return bool(_OPENS_BRACKET.match(self.string, self.start(tree.span)))

    def line_around(self, offset: int) -> tuple[int, int]:
        """The start of the client's line, and its end before the line break."""
        line = bisect_right(self._client_starts, offset)
        start, *after = self._client_starts[line - 1 : line + 1]
        return start, start + len(self.string[start : after[0] if after else None].rstrip("\r\n"))

    def offset(self, position: Position) -> int:
        if position.line >= len(self._client_starts):
            return len(self.string)
        start, end = self.line_around(self._client_starts[position.line])
        line = self.string[start:end]
        inside = Position(0, min(position.character, self.codec.client_num_units(line)))
        return start + self.codec.position_from_client_units([line], inside).character

    def position(self, offset: int) -> Position:
        line = bisect_right(self._client_starts, offset) - 1
        before = self.string[self._client_starts[line] : offset]
        return Position(
            line, len(before) if before.isascii() else self.codec.client_num_units(before)
        )

    def between(self, start: int, end: int) -> Range:
        return Range(self.position(start), self.position(end))

    def range(self, span: Span) -> Range:
        return self.between(self.start(span), self.end(span))

    def edited(self, edits: Iterable[Edit]) -> str:
        string = self.string
        for start, end, text in sorted(edits, reverse=True):
            string = string[:start] + text + string[end:]
        return string

    def _yaml_offset(self, line: int, column: int) -> int:
        if line > len(self._yaml_starts):
            return len(self.string)
        return min(self._yaml_starts[line - 1] + column - 1, len(self.string))
