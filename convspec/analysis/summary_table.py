"""A summary as a table for the terminal, or in Markdown."""

import re
import textwrap
from typing import TYPE_CHECKING

from convspec.analysis.memory import TRAINING_METHOD
from convspec.diagnostics.render import printable
from convspec.diagnostics.table import table
from convspec.diagnostics.wording import (
    byte_size,
    per_axis_text,
    shape_text,
    short_count,
    shortened,
)

if TYPE_CHECKING:
    from convspec.analysis.summary import Row, Summary

WIDTH = 100
HEADERS = ("layer", "kind", "output", "params", "%", "MACs", "%", "field", "total stride")
MEANINGS = {
    "field": "how much of the network's input one output position can see",
    "total stride": "the step between neighbouring outputs, in the network's input",
}


def summary_table(summary: "Summary", depth: int | None, markdown: bool) -> str:
    shown = summary.rows(depth)
    rows = [cells(row, summary) for row in shown]
    title = printable(f"{summary.name}: {_tensors(summary.inputs)} → {_tensors(summary.outputs)}")
    if markdown:
        rows = [[_escaped(cell) for cell in row] for row in rows]
        facts = "\n".join(f"- {label}: {figure} {rest}" for label, figure, rest in totals(summary))
        facts += "".join(f"\n- {name}: {text}" for name, text in MEANINGS.items())
        return f"**{_escaped(title)}**\n\n{table(HEADERS, rows, 3, markdown=True)}\n\n{facts}"
    _fit(rows)
    lines = [f"{label:<12}{figure} {rest}" for label, figure, rest in totals(summary)]
    lines += [f"{name}: {text}" for name, text in MEANINGS.items()]
    if any(row.children for row in shown):
        lines.append("blocks are folded; a larger --depth opens them")
    wrapped = (textwrap.fill(line, WIDTH, subsequent_indent=" " * 12) for line in lines)
    return "\n\n".join([textwrap.fill(title, WIDTH), table(HEADERS, rows, 3), "\n".join(wrapped)])


def cells(row: "Row", summary: "Summary") -> list[str]:
    """A row's text under `HEADERS`."""
    return [
        printable(row.name),
        printable(row.kind),
        shape_text(row.shape) if row.shape else "",
        f"{row.params:,}" if row.params else "",
        _share(row.params, summary.params),
        short_count(row.macs) if row.macs else "",
        _share(row.macs, summary.macs),
        per_axis_text(row.receptive_field) if row.receptive_field else "all" if row.shape else "",
        per_axis_text(row.stride or ()),
    ]


def totals(summary: "Summary") -> list[tuple[str, str, str]]:
    """Each is a label, a figure, and the words that follow it."""
    at_batch = f"at batch {summary.batch}"
    weights = f"({byte_size(summary.weight_bytes)} of weights in float32)"
    inference, training = byte_size(summary.activation_bytes), byte_size(summary.training_bytes)
    return [
        ("parameters", f"{summary.params:,}", weights),
        ("MACs", f"{summary.macs:,}", "for one sample"),
        ("inference", inference, f"of activations at the peak, {at_batch}"),
        ("training", f"about {training}", f"{at_batch}: {TRAINING_METHOD}"),
    ]


def _tensors(shapes: dict[str, tuple[int, ...]]) -> str:
    named = (f"{name} {shape_text(shape)}" for name, shape in shapes.items())
    return ", ".join(named if len(shapes) > 1 else map(shape_text, shapes.values()))


def _share(part: int, whole: int) -> str:
    return f"{100 * part / whole:.1f}" if part else ""


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*|<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)


def _fit(rows: list[list[str]]) -> None:
    """Shorten the names, then the kinds, until the table fits."""
    columns = zip([f"{each}  " for each in HEADERS], *rows, strict=True)
    widths = [max(map(len, column)) for column in columns]
    for column, least in ((0, 24), (1, 12), (0, 10), (1, 6)):
        excess = sum(widths) + 2 * (len(widths) - 1) - WIDTH
        width = widths[column] = min(widths[column], max(widths[column] - excess, least))
        for row in rows:
            row[column] = shortened(row[column], width)
