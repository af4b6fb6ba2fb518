"""Diagnostics as text for a terminal, and as GitHub's annotations."""

import textwrap
import unicodedata
from itertools import groupby

from convspec.diagnostics.diagnostic import Diagnostic, Label

_WIDTH = 100
_LONGEST_SOURCE_LINE = 160
_STYLES = {"error": "1;31", "warning": "1;33", "margin": "1;34", "strong": "1"}


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(
        each if each.isprintable() or unicodedata.category(each) == "Zs" else ascii(each)[1:-1]
        for each in text
    )


def render(diagnostic: Diagnostic, colour: bool = False) -> str:
    def paint(text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour else text

    severity, span = diagnostic.severity, diagnostic.span
    labels = diagnostic.labels or ((Label(span, ""),) if span else ())
    indent = " " * max((len(str(label.span.line)) for label in labels), default=1)
    bar = paint(f"{indent} |", "margin")
    heading = paint(f"{severity}[{diagnostic.code}]", severity)
    lines = [heading + paint(f": {printable(diagnostic.message)}", "strong")]
    if span:
        lines.append(f"{indent}{paint('-->', 'margin')} {printable(str(span))}")
        for call in diagnostic.calls:
            lines.append(printable(f"{indent}    in block `{call.block}`, used at {call.span}"))
        lines.append(bar)
    for number, on_line in groupby(sorted(labels, key=_place), key=lambda label: label.span.line):
        source, *marks = _marked_line(list(on_line))
        lines.append(f"{paint(f'{number:>{len(indent)}} |', 'margin')} {source}".rstrip())
        lines += [f"{bar} {paint(mark, severity)}" for mark in marks]
    for kind, text in diagnostic.footers:
        first, *rest = textwrap.wrap(
            printable(text),
            _WIDTH - len(indent) - 9,
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines.append(f"{indent} {paint('=', 'margin')} {paint(kind, 'strong')}: {first}")
        lines += [f"{indent}         {line}" for line in rest]
    return "\n".join(lines)


def github_annotation(diagnostic: Diagnostic) -> str:
    def escape(text: str, special: str = "") -> str:
        return "".join(f"%{ord(each):02X}" if each in "%\n" + special else each for each in text)

    properties: dict[str, object] = {}
    if span := diagnostic.span:
        properties = {"file": span.source.name, "line": span.line, "col": span.column}
        properties |= {"endLine": span.end_line, "endColumn": span.end_column}
    properties["title"] = diagnostic.code
    head = ",".join(
        f"{key}={escape(printable(str(value)), ':,')}" for key, value in properties.items()
    )
    lines = [diagnostic.message, *diagnostic.notes, *(diagnostic.help or "").splitlines()]
    return f"::{diagnostic.severity} {head}::" + escape("\n".join(map(printable, lines)))


def _place(label: Label) -> tuple[int, int]:
    return label.span.line, label.span.column


def _marked_line(labels: list[Label]) -> list[str]:
    """A source line, a row of carets, and a row for each label but the last."""
    first = labels[0].span
    text = "".join(first.source.lines[first.line - 1 : first.line]).replace("\t", " ")
    skipped = 0
    if len(text) > _LONGEST_SOURCE_LINE:
        skipped = max(first.column - _LONGEST_SOURCE_LINE // 2, 0)
        cut = "…" if len(text) > skipped + _LONGEST_SOURCE_LINE else ""
        text = text[skipped : skipped + _LONGEST_SOURCE_LINE] + cut
    carets, rows = "", []
    for span, note in labels:
        end = span.end_column - 1 - skipped if span.end_line == span.line else len(text.rstrip())
        start = _display_width(text[: span.column - 1 - skipped])
        carets = carets.ljust(start).ljust(max(_display_width(text[:end]), start + 1), "^")
        rows.append(" " * start + printable(note) if note else "")
    last = rows.pop().strip()
    return [printable(text), f"{carets} {last}".rstrip(), *filter(None, reversed(rows))]


def _display_width(text: str) -> int:
    from wcwidth import wcswidth

    return int(wcswidth(printable(text)))
