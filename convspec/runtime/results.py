"""A run's results as text, predictions, arrays or pictures, written as they come."""

import csv
import io
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from convspec.backends.arrays import Array
from convspec.diagnostics import Diagnostic, error
from convspec.diagnostics.render import printable
from convspec.diagnostics.wording import choices, shape_text
from convspec.files import check_output, whole_or_nothing
from convspec.runtime.images import to_image
from convspec.runtime.signature import Signature

FORMATS = (".npy", ".npz", ".csv", ".json", ".png")
_MOST_VALUES_PRINTED = 64
Note = Callable[[str], None]


class Result(NamedTuple):
    """One sample's outputs by name, or the problems of a file that could not be used."""

    name: str
    outputs: dict[str, Array]
    problems: tuple[Diagnostic, ...] = ()


class Prediction(NamedTuple):
    """`score` is the output as it is; `probability` is its softmax, unless it is one already."""

    position: int
    label: str
    probability: float
    score: float


def top_classes(signature: Signature, name: str, output: Array, most: int) -> list[Prediction]:
    """Empty for an output that is not one score for each of several classes."""
    if not output.ndim or output.size != len(output) or output.size < 2:
        return []
    scores = output.ravel().astype(np.float64)
    probabilities = scores
    if signature.outputs[name] not in ("softmax", "sigmoid"):
        with np.errstate(all="ignore"):
            probabilities = np.exp(scores - np.logaddexp.reduce(scores))
    named = len(signature.labels) == len(scores)
    return [
        Prediction(
            index,
            signature.labels[index] if named else f"class {index}",
            float(probabilities[index]),
            float(scores[index]),
        )
        for index in np.argsort(-scores, kind="stable")[:most].tolist()
    ]


def as_text(result: Result, signature: Signature, top: int) -> str:
    lines = [result.name]
    for name, output in result.outputs.items():
        if classes := top_classes(signature, name, output, top):
            lines += [f"  {name}:"] * (len(result.outputs) > 1)
            lines += [f"  {each.probability:7.2%}  {each.label}" for each in classes]
        elif output.size <= _MOST_VALUES_PRINTED:
            lines.append(f"  {name}: {shape_text(output.shape)}")
            lines += [f"  {line}" for line in np.array2string(output, precision=5).splitlines()]
        else:
            lines.append(
                f"  {name}: {shape_text(output.shape)}, from {output.min():.4g} to "
                f"{output.max():.4g}, mean {output.mean():.4g}"
            )
    return "\n".join(map(printable, lines))


def write(
    results: Iterable[Result], path: Path, signature: Signature, top: int, note: Note
) -> None:
    """By the path's suffix. Nothing is written unless at least one sample ran."""
    suffix = path.suffix.lower()
    if suffix in (".npy", ".png") and len(signature.outputs) > 1:
        message = (
            f"a {suffix} file holds one output, and there are {choices(signature.outputs, 'and')}"
        )
        raise error("cannot-write", message, "write a .npz file, or choose one with `--outputs`")
    with whole_or_nothing(path) as file:
        if suffix in (".npy", ".npz"):
            _write_arrays(results, file, path, note)
        elif suffix == ".png":
            _write_one_picture(results, file, note)
        else:
            text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
            (_write_csv if suffix == ".csv" else _write_json)(results, text, signature, top)
            text.detach()


def write_pictures(results: Iterable[Result], folder: Path, inputs: list[Path], note: Note) -> None:
    """A PNG for each sample and output, named after its file."""
    protected = {os.path.realpath(each) for each in inputs}
    taken: set[str] = set()
    for result in results:
        for name, output in result.outputs.items():
            image, mapping = to_image(output)
            source = Path(result.name)
            stem = source.stem + source.suffix[len(source.suffix.split("[")[0]) :]
            stem = candidate = stem + f".{name.replace('/', '_')}" * (len(result.outputs) > 1)
            copies = 1
            while candidate.lower() in taken:
                candidate = f"{stem}-{(copies := copies + 1)}"
            taken.add(candidate.lower())
            path = folder / f"{candidate}.png"
            with whole_or_nothing(
                check_output(path, [path] * (os.path.realpath(path) in protected))
            ) as file:
                image.save(file, "PNG")
            if mapping:
                note(mapping)


def _write_one_picture(results: Iterable[Result], file: IO[bytes], note: Note) -> None:
    for index, result in enumerate(results):
        if index:
            raise error(
                "cannot-write",
                "a .png file holds one sample",
                "give a folder, as in `-o pictures/`",
            )
        for output in result.outputs.values():
            image, mapping = to_image(output)
            image.save(file, "PNG")
            if mapping:
                note(mapping)


def _write_arrays(results: Iterable[Result], file: IO[bytes], path: Path, note: Note) -> None:
    """A file that could not be used gets a row of NaN, so that the rows still match the files."""
    with ExitStack() as stack:
        spools: dict[str, tuple[IO[bytes], Array]] = {}
        rows = written = 0
        for result in results:
            rows += 1
            for name, output in result.outputs.items():
                if name not in spools:
                    spools[name] = (
                        stack.enter_context(tempfile.TemporaryFile(dir=path.parent)),
                        _blank(output),
                    )
                spool, blank = spools[name]
                if output.shape != blank.shape:
                    message = (
                        f"{result.name} gives {shape_text(output.shape)}, and the samples before "
                        f"it {shape_text(blank.shape)}"
                    )
                    raise error(
                        "cannot-write",
                        message,
                        (
                            "one array needs one size: run each size apart, or write pictures to "
                            "a folder"
                        ),
                    )
                spool.writelines([blank.tobytes()] * (rows - written - 1) + [output.tobytes()])
            if result.outputs:
                written = rows
            else:
                note("a file that could not be used has a row of NaN")
        archive = (
            stack.enter_context(zipfile.ZipFile(file, "w"))
            if path.suffix.lower() == ".npz"
            else None
        )
        for name, (spool, blank) in spools.items():
            spool.writelines([blank.tobytes()] * (rows - written))
            spool.seek(0)
            with ExitStack() as entry:
                target = (
                    entry.enter_context(archive.open(f"{name}.npy", "w", force_zip64=True))
                    if archive
                    else file
                )
                header = {
                    "descr": blank.dtype.str,
                    "fortran_order": False,
                    "shape": (rows, *blank.shape),
                }
                np.lib.format.write_array_header_1_0(target, header)
                shutil.copyfileobj(spool, target)


def _blank(output: Array) -> Array:
    return np.full_like(output, np.nan if output.dtype.kind == "f" else 0)


def _write_csv(results: Iterable[Result], text: IO[str], signature: Signature, top: int) -> None:
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["file", "output", "rank", "class", "label", "probability", "score"])
    for result in results:
        for name, output in result.outputs.items():
            for row in _csv_rows(signature, name, output, top):
                writer.writerow(map(_inert, [result.name, name, *row]))


def _csv_rows(signature: Signature, name: str, output: Array, top: int) -> Iterator[list[Any]]:
    if output.size == 1:
        yield [1, 0, "", "", float(f"{output.item():.7g}")]
    elif not (classes := top_classes(signature, name, output, top)):
        message = f"an output of {shape_text(output.shape)} is not a list of class scores"
        raise error("cannot-write", message, "write .npy, .npz, .json or .png")
    else:
        for rank, each in enumerate(classes, 1):
            yield [
                rank,
                each.position,
                each.label,
                float(f"{each.probability:.7g}"),
                float(f"{each.score:.7g}"),
            ]


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return (
        f"'{cell}"
        if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        else cell
    )


def _write_json(results: Iterable[Result], text: IO[str], signature: Signature, top: int) -> None:
    text.write("[")
    for index, result in enumerate(results):
        entry: dict[str, Any] = {"file": result.name}
        if result.problems:
            entry["error"] = result.problems[0].message
        for name, output in result.outputs.items():
            classes = [
                {
                    "class": each.position,
                    "label": each.label,
                    "probability": each.probability,
                    "score": each.score,
                }
                for each in top_classes(signature, name, output, top)
            ]
            entry.setdefault("outputs", {})[name] = classes or output.tolist()
        # JSON has no NaN or infinity, so they become null.
        plain = json.loads(json.dumps(entry), parse_constant=lambda _: None)
        text.write(",\n" if index else "\n")
        text.write(json.dumps(plain, ensure_ascii=False))
    text.write("\n]\n")
