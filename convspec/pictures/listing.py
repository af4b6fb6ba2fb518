"""A spec's source, with each diagnostic under the line that it is about."""

from collections import defaultdict
from collections.abc import Iterator

from convspec.diagnostics import Diagnostic, Source, Span
from convspec.pictures.markup import Content, Markup, tag

MOST_LINES = 2_000
_LONGEST_LINE = 1_000


def listing(source: Source, diagnostics: list[Diagnostic]) -> Markup:
    """Past the limit, only the lines with a diagnostic are shown."""
    notices: defaultdict[int, list[Markup]] = defaultdict(list)
    marks: defaultdict[int, list[Span]] = defaultdict(list)
    for each in diagnostics:
        notices[each.span.line if each.span and each.span.source is source else 0].append(
            notice(each)
        )
        for span in (label.span for label in each.labels) if each.labels else [each.span]:
            if span and span.source is source:
                marks[span.line].append(span)
    content: list[Content] = [notices[0]]
    lines = source.lines
    for number, text in enumerate(lines, 1):
        if (number <= MOST_LINES and (text or number < len(lines))) or notices.get(number):
            code = tag("code", _marked(text, marks.get(number, [])))
            content += [tag("div", code, class_="line", data_line=number), notices.get(number)]
    if len(lines) > MOST_LINES:
        content.append(
            tag("p", f"Past line {MOST_LINES:,}, only lines with a diagnostic are shown.")
        )
    return tag("div", content, class_="listing")


def notice(diagnostic: Diagnostic) -> Markup:
    notes = [label.text for label in diagnostic.labels if label.text]
    notes += [
        f"in block `{call.block}`, used at line {call.span.line}" for call in diagnostic.calls
    ]
    footers = [("note", note) for note in notes] + diagnostic.footers
    return tag(
        "div",
        tag(
            "p",
            tag("b", f"{diagnostic.severity}[{diagnostic.code}]"),
            " ",
            _with_code(diagnostic.message),
        ),
        [tag("p", tag("i", f"{kind}: "), _with_code(text)) for kind, text in footers],
        class_=f"notice {diagnostic.severity}",
    )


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
    yield text[done:] + "…" * (len(line) > _LONGEST_LINE)
