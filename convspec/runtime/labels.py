"""Class names."""

from pathlib import Path

from convspec.diagnostics import Span, error
from convspec.diagnostics.wording import count, listing
from convspec.spec.yaml_reader import read_text


def read_labels(path: Path, classes: list[int]) -> list[str]:
    """One name on each line, as many as one of the outputs has channels."""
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
    if len(labels) not in classes:
        message = (
            f"{path} has {count(len(labels), 'label')}, but the network has "
            f"{listing(classes, 'or')} classes"
        )
        raise error("bad-labels", message, "give one name on each line, with no header")
    return labels
