"""A diagnostic, and the exception that carries a list of them."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, NamedTuple

WARNING_CODES = (
    "batch-axis",
    "chained-branches",
    "channels-last",
    "checkerboard",
    "dropped-border",
    "gridding",
    "left-out-operand",
    "padding-only-output",
    "stacked-linear",
    "stride-skips-input",
    "unnormalised-input",
    "unused-layer",
)


class Source:
    """The text of a spec, and the name to print for it."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text

    @cached_property
    def lines(self) -> list[str]:
        """Split where YAML splits, which is at fewer characters than `str.splitlines`."""
        return re.split("\r\n|[\n\r\x85\u2028\u2029]", self.text)


class Span(NamedTuple):
    """Lines and columns count from 1; the end is exclusive."""

    source: Source
    line: int
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


class Label(NamedTuple):
    span: Span
    text: str


class Call(NamedTuple):
    """One use of a block, on the way to a layer."""

    block: str
    span: Span


class Repair(NamedTuple):
    """A fix that was tried and seen to work: the spec's new data, or new input shapes."""

    text: str
    spec: dict[str, Any] | None = None
    inputs: dict[str, str] | None = None


class Diagnostic(NamedTuple):
    """`option` names the layer option at fault, until the span of that option is known."""

    code: str
    message: str
    help: str | None = None
    span: Span | None = None
    notes: tuple[str, ...] = ()
    labels: tuple[Label, ...] = ()
    calls: tuple[Call, ...] = ()
    repairs: tuple[Repair, ...] = ()
    layer: str | None = None
    option: str | None = None

    @property
    def severity(self) -> Literal["error", "warning"]:
        return "warning" if self.code in WARNING_CODES else "error"

    @property
    def file(self) -> str | None:
        return self.span.source.name if self.span else None

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None

    @property
    def column(self) -> int | None:
        return self.span.column if self.span else None

    @property
    def footers(self) -> list[tuple[str, str]]:
        """The notes, then each line of the help."""
        helps = [("help", line) for line in (self.help or "").split("\n") if line]
        return [("note", note) for note in self.notes] + helps

    def to_json(self) -> dict[str, Any]:
        fields = ("severity", "code", "message", "help", "file", "line", "column", "layer")
        return {field: getattr(self, field) for field in fields} | {
            "end_line": self.span.end_line if self.span else None,
            "end_column": self.span.end_column if self.span else None,
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        from convspec.diagnostics.render import render

        return render(self)


class SpecError(Exception):
    """The spec, weights, data or provider is at fault; `diagnostics` says how."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))

    def at(self, span: Span | None) -> "SpecError":
        """The same error, placed at `span` wherever it has no place yet."""
        return SpecError(
            each if each.span else each._replace(span=span) for each in self.diagnostics
        )


def error(
    code: str,
    message: str,
    help: str | None = None,
    span: Span | None = None,
    *,
    notes: Iterable[str] = (),
    option: str | None = None,
) -> SpecError:
    """An exception with one diagnostic, ready to raise."""
    return SpecError([Diagnostic(code, message, help, span, tuple(notes), option=option)])
