"""Results as text: for the terminal, in CSV and in JSON."""

import csv
import json
from collections.abc import Iterable, Mapping
from typing import IO, Any

from convspec.diagnostics import error
from convspec.diagnostics.render import printable
from convspec.runtime.results.result import Result
from convspec.tasks.base import Task
from convspec.tasks.values import Values


def as_text(result: Result) -> str:
    lines = [result.name]
    for name, answer in result.told.items():
        first, *rest = answer.lines()
        if isinstance(answer, Values):
            first = f"{name}: {first}"
        elif len(result.outputs) > 1:
            lines.append(f"  {name}:")
        lines += [f"  {line}" for line in (first, *rest)]
    return "\n".join(map(printable, lines))


def write_csv(results: Iterable[Result], text: IO[str], tasks: Mapping[str, Task[Any]]) -> None:
    headers = {task.columns for task in tasks.values()}
    if len(headers) > 1:
        help = "write .json, or choose an output with `--outputs`"
        raise error("cannot-write", "boxes and other answers have no columns in common", help)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["file", "output", *headers.pop()])
    for result in results:
        for name, answer in result.answers.items():
            writer.writerows(map(_inert, [result.name, name, *row]) for row in answer.rows())


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell


def write_json(results: Iterable[Result], text: IO[str], tasks: Mapping[str, Task[Any]]) -> None:
    text.write("[")
    for index, result in enumerate(results):
        entry: dict[str, Any] = {"file": result.name}
        if result.problems:
            entry["error"] = result.problems[0].message
        for name, answer in result.told.items():
            told = answer.to_json()
            if not (tasks[name].labels or tasks[name].kind == "boxes" or "values" in told):
                told["values"] = result.outputs[name].tolist()
            entry.setdefault("outputs", {})[name] = told
        # JSON has no NaN or infinity, so they become null.
        plain = json.loads(json.dumps(entry), parse_constant=lambda _: None)
        text.write(",\n" if index else "\n")
        text.write(json.dumps(plain, ensure_ascii=False))
    text.write("\n]\n")
