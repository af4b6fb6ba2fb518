"""Reading a spec in which a line is half typed, so that the rest of it can still be shown."""

import re

from convspec.diagnostics import Source, SpecError
from convspec.language import yaml_reader
from convspec.language.tree import Tree

#: No kind has this name, so its output is unknown, and no shape after it is guessed.
_PLACEHOLDER = "_"
_MOST_MISTAKES = 4
#: YAML may notice a mistake a few lines late.
_LINES_TO_LOOK_BACK = 4


def readable_tree(source: Source) -> Tree | None:
    """The tree of the text, or else of a copy in which the layers that YAML cannot read are blanked
    out. All that is left keeps its line and column."""
    outcome = _parse(source)
    for _ in range(_MOST_MISTAKES):
        if not isinstance(outcome, int):
            break
        lines = source.lines
        written = [at for at in range(min(outcome + 1, len(lines))) if not _is_empty(lines[at])]
        furthest = outcome
        for suspect in written[: -_LINES_TO_LOOK_BACK - 1 : -1]:
            copy = Source(source.name, "\n".join(_blanked(lines, suspect)))
            trial = _parse(copy)
            if not isinstance(trial, int):
                return trial
            if trial > furthest:
                source, furthest = copy, trial
        if furthest == outcome:
            break
        outcome = furthest
    return None if isinstance(outcome, int) else outcome


def _parse(source: Source) -> Tree | int | None:
    """The tree, or the index of the line at fault. None is for a text past a limit."""
    try:
        return yaml_reader.parse(source, [])
    except SpecError as problem:
        fault = problem.diagnostics[0]
        return None if fault.code == "limit-exceeded" else (fault.line or 1) - 1


def _blanked(lines: list[str], suspect: int) -> list[str]:
    """Without the list item that holds the line, or without the line if it is in no list."""
    indent = _indent(lines[suspect]) + 1
    for first in range(suspect, -1, -1):
        if _is_empty(lines[first]) or _indent(lines[first]) >= indent:
            continue
        indent = _indent(lines[first])
        if re.match(r"\s*-\s", lines[first]):
            stop = suspect + 1
            while stop < len(lines) and (_is_empty(lines[stop]) or _indent(lines[stop]) > indent):
                stop += 1
            blank = [f"{' ' * indent}- {_PLACEHOLDER}", *[""] * (stop - first - 1)]
            return lines[:first] + blank + lines[stop:]
    return [*lines[:suspect], "", *lines[suspect + 1 :]]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_empty(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")
