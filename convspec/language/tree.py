"""A parsed YAML document that remembers where each value was written."""

import re
from typing import Any, TypeAlias

from convspec.diagnostics import Span, error
from convspec.diagnostics.wording import quoted

_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,40}(_[0-9]{3}){0,10})")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")
_LEADING_ZERO = re.compile(r"[-+]?0[0-9]+")
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULLS = ("", "~", "null")


class Scalar:
    """`text` is kept as written, because a name such as `2.10` or `on` is no number or flag."""

    __slots__ = ("plain", "span", "text")

    def __init__(self, text: str, plain: bool, span: Span) -> None:
        self.text = text
        self.plain = plain
        self.span = span

    @property
    def is_null(self) -> bool:
        return self.plain and self.text.lower() in _NULLS

    @property
    def value(self) -> Any:
        if not self.plain:
            return self.text
        if _LEADING_ZERO.fullmatch(self.text):
            raise error(
                "bad-value",
                f"{quoted(self.text)} has a leading zero, which some YAML readers take for octal",
                f"write {quoted(self.text.lstrip('+0') or 0)}",
                self.span,
            )
        return None if self.is_null else read_word(self.text)


class Sequence:
    __slots__ = ("items", "span")

    def __init__(self, items: list["Tree"], span: Span) -> None:
        self.items = items
        self.span = span


class Mapping:
    __slots__ = ("entries", "span")

    def __init__(self, entries: list[tuple[Scalar, "Tree"]], span: Span) -> None:
        self.entries = entries
        self.span = span


Tree: TypeAlias = Scalar | Sequence | Mapping


def read_word(text: str) -> Any:
    """The number or flag that unquoted text stands for, or else the text."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    return _WORDS.get(text.lower(), text)


def is_null(tree: Tree) -> bool:
    return isinstance(tree, Scalar) and tree.is_null


def fold(word: str) -> str:
    """The form in which kinds, keys and option words are compared."""
    return word.lower().replace("_", "").replace("-", "")


def as_text(tree: Tree) -> Any:
    """Plain data in which every value is the text that was written."""
    if isinstance(tree, Mapping):
        return {key.text: as_text(value) for key, value in tree.entries}
    return [as_text(item) for item in tree.items] if isinstance(tree, Sequence) else tree.text


def to_data(tree: Tree, replacements: dict[int, list[Any]] | None = None) -> Any:
    """Plain data that reads back as the same spec. `replacements` maps the `id` of a list item
    to the items that take its place."""
    replacements = replacements or {}
    if isinstance(tree, Mapping):
        return {key.text: to_data(value, replacements) for key, value in tree.entries}
    if isinstance(tree, Sequence):
        return [
            data
            for item in tree.items
            for data in replacements.get(id(item)) or [to_data(item, replacements)]
        ]
    if tree.is_null:
        return None
    value = read_word(tree.text) if tree.plain else tree.text
    return value if str(value).lower() == tree.text.lower() else tree.text
