"""The ways in which people trip over YAML, each named by its cause."""

import re

import yaml

from convspec.diagnostics import Diagnostic, Label, Source, Span, SpecError
from convspec.diagnostics.wording import past_limit, quoted
from convspec.language.tree import Scalar, Tree
from convspec.support import limits

_QUOTE_HELP = 'inside {…} or […], put it in quotes, as in `channels: "max($a, 8)"`'
_NO_SPACE = re.compile(r"\b(?!zoo:)([^\W\d]\w*):([^\s:/]\S*)")


def span_of_first(source: Source, character: str) -> Span:
    for number, line in enumerate(source.lines, 1):
        if column := line.find(character) + 1:
            return Span(source, number, column, number, column + 1)
    return Span(source, 1, 1, 1, 1)


def too_deep(span: Span) -> SpecError:
    return past_limit("the nesting of lists and mappings", limits.YAML_NESTING, span)


def duplicate_key(key: Scalar, earlier: Scalar) -> Diagnostic:
    labels = (Label(earlier.span, "first given here"), Label(key.span, "given again here"))
    message = f"duplicate key {quoted(key.text)}"
    return Diagnostic("duplicate-key", message, "keep one of them", key.span, labels=labels)


def missing_space(text: str, span: Span) -> Diagnostic | None:
    """YAML reads `kernel:3` as one word."""
    match = _NO_SPACE.search(text)
    return _needs_space(match, span) if match else None


def _needs_space(match: re.Match[str], span: Span) -> Diagnostic:
    message = f"{quoted(match[0])} needs a space after the colon"
    return Diagnostic("yaml-syntax", message, f"write {quoted(f'{match[1]}: {match[2]}')}", span)


def rejoined(children: list[Tree], is_mapping: bool, problems: list[Diagnostic]) -> list[Tree]:
    """Inside {…} or […], YAML cuts `(3, 3)`, `max($a, 8)` and `1,000` at the comma. Put together
    again, each can be judged as the one value that was meant, and reading goes on."""
    whole: list[Tree] = []
    step, index = 2 if is_mapping else 1, 0
    while index < len(children):
        piece, *value = children[index : index + step]
        last, index = whole[-1] if whole else None, index + step
        bare = all(isinstance(each, Scalar) and not each.text for each in value)
        if not (
            bare
            and isinstance(last, Scalar)
            and isinstance(piece, Scalar)
            and _goes_on(last, piece, is_mapping)
        ):
            whole += [piece, *value]
            continue
        span = last.span._replace(end_line=piece.span.end_line, end_column=piece.span.end_column)
        text = last.text + (", " if "(" in last.text else ",") + piece.text
        whole[-1] = Scalar(text, True, span)
        if "$" in text and text.count("(") == text.count(")"):
            message = "this expression needs quotes: YAML ends a value at a comma"
            problems.append(Diagnostic("yaml-syntax", message, _QUOTE_HELP, span))
    return whole


def _goes_on(last: Scalar, piece: Scalar, is_mapping: bool) -> bool:
    if not last.plain or len(last.text) > limits.EXPRESSION_LENGTH:
        return False
    digits = is_mapping and piece.plain and piece.text.isdigit() and last.text[-1:].isdigit()
    return digits or last.text.count("(") > last.text.count(")")


def explain_syntax_error(source: Source, problem: Exception) -> Diagnostic:
    if not isinstance(problem, yaml.MarkedYAMLError) or not problem.problem_mark:
        found = re.search(
            "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]", source.text
        )
        span = span_of_first(source, found[0] if found else "")
        return Diagnostic(
            "yaml-syntax", "a spec cannot hold this control character", "remove it", span
        )
    number = min(problem.problem_mark.line + 1, len(source.lines))
    column, line = problem.problem_mark.column + 1, source.lines[number - 1]
    span = Span(source, number, column, number, column + 1)
    context = problem.context or ""
    if "nesting depth" in str(problem.problem):
        return too_deep(span).diagnostics[0]
    if tab := re.match(r" *\t", line):
        span = Span(source, number, tab.end(), number, tab.end() + 1)
        return Diagnostic("yaml-syntax", "a tab is used as indentation", "indent with spaces", span)
    if "flow" in context and "$" in line and line[column - 1 : column] in ("[", "'", '"', "]"):
        message = "an expression with a bracket, a comma or a string needs quotes here"
        return Diagnostic("yaml-syntax", message, _QUOTE_HELP, span)
    if (
        "$" in line
        and re.search(r""":\s+['"[]""", line[: column - 1])
        and "}" not in line[column - 1 : column]
    ):
        message = (
            "an expression that starts with a quote or a bracket needs quotes around the whole"
        )
        return Diagnostic("yaml-syntax", message, "as in `\"'stage' + str($i)\"`", span)
    opened = problem.context_mark.line + 1 if problem.context_mark else number
    for near in (opened, number, number - 1):
        text = "".join(source.lines[near - 1 : near]).split(" #")[0]
        if (found := _NO_SPACE.search(text)) and not text.lstrip().startswith("#"):
            place = Span(source, near, found.start() + 1, near, found.end() + 1)
            return _needs_space(found, place)
    help = "check the indentation, and that each option has its own line or is inside {…}"
    if problem.context_mark and ("flow" in context or "quoted" in context):
        start = problem.context_mark.column + 1
        span = Span(source, opened, start, opened, start + 1)
        help = "close what opens here, and put a comma between its entries"
    return Diagnostic("yaml-syntax", f"this is not valid YAML: {problem.problem}", help, span)
