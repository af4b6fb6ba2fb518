"""The smallest edits that make a text read as other data, so that comments and layout stay."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import yaml

from convspec.language.tree import Mapping, Scalar, Sequence, Tree, fold, to_data
from convspec.lsp.positions import Edit, TextMap

_NEVER_WRAP = 2**30


def patch(text: TextMap, tree: Tree, data: Any) -> list[Edit]:
    """Anchors and merges can defeat it, so the caller reads the result back with `reads_as`."""
    return list(dict.fromkeys(_edits(text, tree, data)))


def reads_as(tree: Tree, data: Any) -> bool:
    return bool(_folded(to_data(tree)) == _folded(data))


def _edits(text: TextMap, tree: Tree, data: Any) -> Iterator[Edit]:
    if reads_as(tree, data):
        return
    if isinstance(tree, Mapping) and isinstance(data, dict) and tree.entries:
        yield from _mapping_edits(text, tree, data)
    elif isinstance(tree, Sequence) and isinstance(data, list) and len(data) >= len(tree.items):
        yield from _list_edits(text, tree, data)
    else:
        yield Edit(text.start(tree.span), text.end_of(tree), _written(data))


def _mapping_edits(text: TextMap, tree: Mapping, data: dict[str, Any]) -> Iterator[Edit]:
    """A new key takes the place of a dropped one, if there is one, and else goes last."""
    start, in_brackets = text.start(tree.span), text.in_brackets(tree)
    # An entry that starts before its mapping came from a merge, and others may share it.
    own = [(key, value) for key, value in tree.entries if text.start(key.span) >= start]
    wanted = {fold(key): value for key, value in data.items()}
    kept = set()
    for key, value in tree.entries:
        name = fold(key.text)
        is_written_here = text.start(value.span) >= start
        if name in wanted and (is_written_here or reads_as(value, wanted[name])):
            kept.add(name)
            yield from _edits(text, value, wanted[name])
    dropped = [(key, value) for key, value in own if fold(key.text) not in kept]
    added = [f"{key}: {_written(value)}" for key, value in data.items() if fold(key) not in kept]
    replacing, appended = added[: len(dropped)], added[len(dropped) :]
    for (key, value), entry in zip_longest(dropped, replacing):
        yield _replacement(text, key, value, entry, in_brackets)
    if appended and in_brackets:
        end = len(text.string[: text.end(tree.span) - 1].rstrip().removesuffix(","))
        yield Edit(end, end, "".join(f", {entry}" for entry in appended))
    elif appended:
        _, end = text.line_around(text.end_of(tree))
        indent = " " * ((own[-1][0] if own else tree).span.column - 1)
        yield Edit(end, end, "".join(f"{text.newline}{indent}{entry}" for entry in appended))


def _replacement(
    text: TextMap, key: Scalar, value: Tree, entry: str | None, in_brackets: bool
) -> Edit:
    start, end = text.start(key.span), text.end_of(value)
    if entry is None and in_brackets and text.string[end : end + 1] == ",":
        end += 1
    return Edit(start, end, entry or "")


def _list_edits(text: TextMap, tree: Sequence, data: list[Any]) -> Iterator[Edit]:
    """New items go before the first that differs."""
    extra, wanted = len(data) - len(tree.items), iter(data)
    for item in tree.items:
        value = next(wanted)
        while extra and not reads_as(item, value):
            start = text.start(item.span)
            if text.in_brackets(tree):
                yield Edit(start, start, f"{_written(value)}, ")
            else:
                dash = text.string[text.line_around(start)[0] : start]
                layer = _written(value)[1:-1] if isinstance(value, dict) else _written(value)
                yield Edit(start, start, f"{layer}{text.newline}{dash}")
            extra, value = extra - 1, next(wanted)
        yield from _edits(text, item, value)


def _written(data: Any) -> str:
    """On one line, and safe inside brackets."""
    listed = yaml.safe_dump(
        [data], default_flow_style=True, sort_keys=False, allow_unicode=True, width=_NEVER_WRAP
    )
    return listed.strip()[1:-1]


def _folded(data: Any) -> Any:
    """A repair spells each key in one way, and the text may spell it in another."""
    if isinstance(data, dict):
        return {fold(key): _folded(value) for key, value in data.items()}
    return [_folded(each) for each in data] if isinstance(data, list) else data
