"""Class names."""

import os
from collections.abc import Sequence
from pathlib import Path

from convspec.diagnostics import Span, error
from convspec.diagnostics.wording import count, listing
from convspec.language.yaml_reader import read_text
from convspec.support.files import PathLike

Labels = PathLike | Sequence[str]


def read_labels(given: Labels, classes: list[int]) -> list[str]:
    """The names, or a file with one on each line: as many as one of the outputs has channels."""
    if isinstance(given, str | os.PathLike):
        labels, origin = _lines(Path(given)), str(given)
        help = "give one name on each line, with no header"
    else:
        labels, origin, help = [str(each) for each in given], "the list", None
    if len(labels) not in classes:
        message = (
            f"{origin} has {count(len(labels), 'label')}, but the network has "
            f"{listing(classes, 'or')} classes"
        )
        raise error("bad-labels", message, help)
    return labels


def _lines(path: Path) -> list[str]:
    source = read_text(path)
    labels = [line.strip() for line in source.lines]
    while labels and not labels[-1]:
        labels.pop()
    if "" in labels:
        line = labels.index("") + 1
        message = "a blank line among the labels leaves it unclear which class the later ones name"
        raise error(
            "bad-labels", message, "remove it, or name the class", Span(source, line, 1, line, 1)
        )
    return labels
