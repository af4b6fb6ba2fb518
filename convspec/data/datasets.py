"""Files with the truth about each: a folder of class folders, or a CSV file."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from convspec.data.files import DATA_SUFFIXES, files_in
from convspec.data.labels import imagenet_classes
from convspec.diagnostics import Source, Span, SpecError, error
from convspec.diagnostics.wording import choices, did_you_mean, quoted
from convspec.language.yaml_reader import read_text
from convspec.support import limits

_FILE_COLUMNS = ("file", "filename", "path", "filepath", "image")
_TRUTH_COLUMNS = ("class", "label", "index", "category", "target", "mask")
_LAYOUT = "give a folder of class folders, or a CSV file with `file,class` or `file,target`"


class Dataset(NamedTuple):
    """For each file, its class as written or the path of its target. `column` is the heading of
    that truth, and `spans` says where each was written."""

    files: list[Path]
    truths: list[str] | list[Path]
    column: str = "label"
    spans: Sequence[Span] = ()


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and not os.path.isdir(path)


def read_dataset(path: Path, note: Callable[[str], None]) -> Dataset:
    if is_table(path):
        return _read_table(path)
    if not os.path.isdir(path):
        reason = "has no labels" if os.path.exists(path) else "does not exist"
        raise error("bad-labels", f"{path} {reason}", _LAYOUT)
    files = files_in(path, note)
    if loose := [file for file in files if file.parent == path]:
        help = f"{_LAYOUT}\nto compare two models on any files, give `--against`"
        raise error("bad-labels", f"{loose[0]} is in no class's folder", help)
    return Dataset(files, [file.relative_to(path).parts[0] for file in files])


def _read_table(path: Path) -> Dataset:
    source = read_text(path, limits.TABLE_BYTES)
    delimiter = max(",;\t", key="".join(source.lines[:20]).count)
    reader = csv.reader(io.StringIO(source.text, None), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as problem:
        raise error("bad-labels", str(problem), span=_line(source, reader.line_num)) from None
    rows = [(line, cells) for line, cells in rows if any(cells)]
    first, file_column, truth_column, heading = _columns(rows, source)
    files, truths, spans = [], [], []
    for line, cells in rows[first:]:
        spans.append(_line(source, line))
        by_column = dict(enumerate(cells))
        file, truth = by_column.get(file_column), by_column.get(truth_column)
        if not file or not truth:
            message = f"this row has no {heading if file else 'file'}"
            raise error("bad-labels", message, "fill it in, or remove the row", spans[-1])
        files.append(_beside(path, file))
        truths.append(truth)
    if not files:
        raise error("bad-labels", f"{path} lists no files", _LAYOUT)
    if heading not in ("class", "index") and Path(truths[0]).suffix.lower() in DATA_SUFFIXES:
        return Dataset(files, [_beside(path, each) for each in truths], heading, spans)
    return Dataset(files, truths, heading, spans)


def _columns(rows: list[tuple[int, list[str]]], source: Source) -> tuple[int, int, int, str]:
    """The first row of data, the columns of the file and of the truth, and the latter's heading."""
    for index, (_, cells) in enumerate(rows[:20]):
        headings = [_folded(cell) for cell in cells]
        file = next((each for each in _FILE_COLUMNS if each in headings), None)
        truth = next((each for each in _TRUTH_COLUMNS if each in headings), None)
        if file and truth:
            return index + 1, headings.index(file), headings.index(truth), truth
    if rows and len(cells := rows[0][1]) == 2 and Path(cells[0]).suffix.lower() in DATA_SUFFIXES:
        return 0, 0, 1, "class or target"
    help = "start it with the line `file,class` or `file,target`"
    raise error("bad-labels", "this table's columns have no known names", help, _line(source, 1))


def _beside(table: Path, written: str) -> Path:
    return table.parent / written.replace("\\", "/")


def _line(source: Source, line: int) -> Span:
    line = min(line, len(source.lines))
    return Span(source, line, 1, line, len(source.lines[line - 1]) + 1)


def class_indices(dataset: Dataset, labels: Sequence[str], classes: int | None) -> list[int]:
    """Each file's class, from its label, its ImageNet identifier or its index."""
    written = [str(each) for each in dataset.truths]
    names = list(dict.fromkeys(written))
    by_label = _by_label(names, labels)
    by_index = {
        name: int(float(name))
        for name in names
        if re.fullmatch(r"[0-9]{1,9}(\.0*)?", name) and float(name) < (classes or float("inf"))
    }
    are_labels, are_indices = len(by_label) == len(names), len(by_index) == len(names)
    is_ambiguous = are_labels and are_indices and by_label != by_index
    if is_ambiguous and dataset.column not in ("label", "index"):
        message = "these numbers may be the model's labels or their indices, which differ"
        help = "head the column `label` or `index`"
        raise error("bad-labels", message, help, dataset.spans[0])
    takes_indices = are_indices and (dataset.column == "index" or not are_labels)
    found = by_index if takes_indices else by_index | by_label
    for row, name in enumerate(written):
        if name not in found:
            span = dataset.spans[row] if dataset.spans else None
            raise _unmatched(name, labels, classes).at(span)
    return [found[name] for name in written]


def _by_label(names: Sequence[str], labels: Sequence[str]) -> dict[str, int]:
    """Only the names that stand for one class."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for index, label in enumerate(labels):
        exact.setdefault(label, []).append(index)
        loose.setdefault(_folded(label), []).append(index)
    if len(labels) == 1000 and tuple(labels) == tuple(imagenet_classes().values()):
        exact |= {identifier: [index] for index, identifier in enumerate(imagenet_classes())}
    matches = {name: exact.get(name) or loose.get(_folded(name), []) for name in names}
    return {name: indices[0] for name, indices in matches.items() if len(indices) == 1}


def _unmatched(name: str, labels: Sequence[str], classes: int | None) -> SpecError:
    if _folded(name) in map(_folded, labels):
        message = f"the model has several classes called {quoted(name)}"
        return error("bad-labels", message, "give each file's class by its index")
    if re.fullmatch("-?[0-9]+", name) and classes:
        message = f"the model has no class {name}: its indices are 0 to {classes - 1}"
        return error("bad-labels", message)
    if not labels:
        help = "give its names with `--labels`, or give each file's class by its index, from 0"
        return error("bad-labels", f"the model has no labels to match {quoted(name)} with", help)
    help = did_you_mean(name, labels) or f"its classes are {choices(labels, 'and', most=12)}"
    return error("bad-labels", f"the model has no class {quoted(name)}", help)


def _folded(name: str) -> str:
    """macOS keeps an accent apart from its letter in a folder's name."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())
