"""Results as top classes: for the terminal, in CSV and in JSON."""

import csv
import json
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from convspec.diagnostics import error
from convspec.diagnostics.render import printable
from convspec.diagnostics.wording import shape_text
from convspec.runtime.results.result import Result
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array

_MOST_VALUES_PRINTED = 64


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
    named = len(signature.labels) == output.size
    if signature.outputs[name] in ("l2_norm", "tanh") and not named:
        return []
    scores = output.ravel().astype(np.float64)
    probabilities = scores
    if signature.outputs[name] not in ("softmax", "sigmoid"):
        with np.errstate(all="ignore"):
            probabilities = np.exp(scores - np.logaddexp.reduce(scores))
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


def write_csv(results: Iterable[Result], text: IO[str], signature: Signature, top: int) -> None:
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


def write_json(results: Iterable[Result], text: IO[str], signature: Signature, top: int) -> None:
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
            # Without labels, nothing says that these are classes and not, say, an embedding.
            values = {} if classes and signature.labels else {"values": output.tolist()}
            entry.setdefault("outputs", {})[name] = (
                {"classes": classes} if classes else {}
            ) | values
        # JSON has no NaN or infinity, so they become null.
        plain = json.loads(json.dumps(entry), parse_constant=lambda _: None)
        text.write(",\n" if index else "\n")
        text.write(json.dumps(plain, ensure_ascii=False))
    text.write("\n]\n")
