"""Class names, from the files that people keep them in."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from convspec.diagnostics import Source, Span, error
from convspec.diagnostics.wording import quoted
from convspec.language.yaml_reader import read_text
from convspec.support.files import PathLike

Labels = PathLike | Sequence[str] | Mapping[Any, Any]
IMAGENET = "imagenet"
_NUMBERED = re.compile(r"(?P<index>[0-9]{1,9})(?P<mark>\s*[,;:.=\t]\s*| +)(?P<name>\S.*)")


def read_labels(given: Labels) -> tuple[str, ...]:
    """From a list, a mapping by index, a text or JSON file, or `imagenet`."""
    if not isinstance(given, str | os.PathLike):
        return labels_in(given if isinstance(given, Mapping) else list(given), "the labels")
    if given == IMAGENET:
        return tuple(imagenet_classes().values())
    source = read_text(Path(given))
    if Path(given).suffix.lower() != ".json" and not re.match(r'\s*(\{|\[\s*")', source.text):
        return _lines(source)
    try:
        data = json.loads(source.text)
    except json.JSONDecodeError as problem:
        span = Span(source, problem.lineno, problem.colno, problem.lineno, problem.colno)
        help = "give JSON, or one name on each line"
        raise error("bad-labels", f"this is not JSON: {problem.msg}", help, span) from None
    except RecursionError:
        data = None
    return labels_in(data, str(given))


def origin_of(given: Labels) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else "the list"


@cache
def imagenet_classes() -> dict[str, str]:
    """The name of each of ImageNet's 1,000 classes, by its WordNet identifier."""
    lines = Path(__file__).with_name("imagenet.txt").read_text("utf-8").splitlines()
    return {line[:9]: line[10:] for line in lines if not line.startswith("#")}


def labels_in(data: Any, origin: str) -> tuple[str, ...]:
    """A list, a mapping between indices and names either way, or a configuration that has one."""
    if isinstance(data, Mapping):
        data = data.get("id2label") or data.get("label_names") or data
    if isinstance(data, Mapping):
        if data and all(type(each) is int for each in data.values()):
            data = {index: name for name, index in data.items()}
        by_index = {str(index): name for index, name in data.items()}
        indices = [str(index) for index in range(len(data))]
        if missing := [index for index in indices if index not in by_index]:
            help = "give a name for each index from 0, or a list of names"
            raise error("bad-labels", f"{origin} has no name for class {missing[0]}", help)
        data = [by_index[index] for index in indices]
    if not isinstance(data, list) or any(isinstance(each, dict | None) for each in data):
        raise error("bad-labels", f"{origin} is neither a list of names nor a mapping by index")
    # Keras pairs each name with an identifier before it.
    return tuple(str(each[-1] if isinstance(each, list) and each else each) for each in data)


def _lines(source: Source) -> tuple[str, ...]:
    lines = [line.strip() for line in source.lines]
    while lines and not lines[-1]:
        lines.pop()
    if "" in lines:
        line = lines.index("") + 1
        message = "a blank line among the labels leaves it unclear which class the later ones name"
        span = Span(source, line, 1, line, 1)
        raise error("bad-labels", message, "remove it, or name the class", span)
    return _numbered(lines, source) or tuple(lines)


def _numbered(lines: list[str], source: Source) -> tuple[str, ...]:
    """The names, if each line starts with its class's index. Any other number is part of a name."""
    matches = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if len(matches) < len(lines):
        return ()
    indices = [int(each["index"]) for each in matches]
    names = [each["name"].rstrip(",").strip("\"'") for each in matches]
    # As in `0 stars`, `1 star`, `2 stars`, and in `0.5`, `1.5`.
    if all(each["mark"] in (" ", ".") for each in matches) and len(set(names)) < len(names):
        return ()
    if sorted(indices) == list(range(len(lines))):
        return tuple(name for _, name in sorted(zip(indices, names, strict=True)))
    if indices != sorted(indices) and sorted(indices) == list(range(1, len(lines) + 1)):
        message = "the lines are out of order, and numbered not from 0 as the classes are"
        help = f"number them from 0, or give the names alone and in order, as {quoted(names[0])}"
        raise error("bad-labels", message, help, Span(source, 1, 1, 1, len(lines[0]) + 1))
    return ()
