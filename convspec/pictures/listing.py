"""A spec's source, with each diagnostic under the line that it is about."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from convspec.diagnostics import Diagnostic, Source, Span
from convspec.pictures.markup import Content, Markup, tag
from convspec.pictures.provenance import CommandFlag

MOST_LINES = 2_000
_LONGEST_LINE = 1_000


def listing(source: Source, diagnostics: list[Diagnostic], flags: Sequence[CommandFlag]) -> Markup:
    """Past the limit, only the lines with a diagnostic are shown."""
    notices: defaultdict[int, list[Markup]] = defaultdict(list)
    marks: defaultdict[int, list[Span]] = defaultdict(list)
    for each in diagnostics:
        places = [each.span, *(call.span for call in each.calls)]
        line = next((span.line for span in places if span and span.source is source), 0)
        notices[line].append(notice(each, source))
        for span in (label.span for label in each.labels) if each.labels else [each.span]:
            if span and span.source is source:
                marks[span.line].append(span)
    for text, span in flags:
        if span:
            words = "This report has ", tag("code", text), " in its place."
            notices[span.line].append(tag("div", words, class_="notice override"))
    content: list[Content] = [notices[0]]
    lines = source.lines
    for number, text in enumerate(lines, 1):
        if (number <= MOST_LINES and (text or number < len(lines))) or notices.get(number):
            code = tag("code", _marked(text, marks.get(number, [])))
            content += [tag("div", code, class_="line", data_line=number), notices.get(number)]
    if len(lines) > MOST_LINES:
        note = f"Past line {MOST_LINES:,}, only lines with a diagnostic are shown."
        content.append(tag("p", note))
    return tag("div", content, class_="listing")


def notice(diagnostic: Diagnostic, source: Source) -> Markup:
    """A place outside `source`, in a file that it includes, is given with that file's name."""

    def place(span: Span) -> str:
        file = "" if span.source is source else f" of {Path(span.source.name).name}"
        return f"line {span.line}{file}"

    notes = [label.text for label in diagnostic.labels if label.text]
    if diagnostic.span and diagnostic.span.source is not source:
        notes.insert(0, f"at {place(diagnostic.span)}")
    notes += [f"in block `{call.block}`, used at {place(call.span)}" for call in diagnostic.calls]
    footers = [("note", note) for note in notes] + diagnostic.footers
    code = tag("b", f"{diagnostic.severity}[{diagnostic.code}]")
    lines = [tag("p", code, " ", _with_code(diagnostic.message))]
    lines += [tag("p", tag("i", f"{kind}: "), _with_code(text)) for kind, text in footers]
    return tag("div", lines, class_=f"notice {diagnostic.severity}")


def _with_code(text: str) -> list[str]:
    return [tag("code", part) if index % 2 else part for index, part in enumerate(text.split("`"))]


def _marked(line: str, spans: list[Span]) -> Iterator[str]:
    text, done = line[:_LONGEST_LINE].replace("\t", " "), 0
    for span in sorted(spans, key=lambda each: each.column):
        start = max(span.column - 1, done)
        stop = max(span.end_column - 1 if span.end_line == span.line else len(text), span.column)
        if stop > start:
            yield text[done:start]
            yield tag("mark", text[start:stop] or " ")
            done = stop
    yield text[done:] + ("…" if len(line) > _LONGEST_LINE else "")
