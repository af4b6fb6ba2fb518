"""The command line's diagnostics, in the protocol's form."""

from pathlib import Path

from lsprotocol import types

from convspec.diagnostics import Diagnostic, Label, Span
from convspec.diagnostics.render import printable
from convspec.language.tree import Mapping, Scalar
from convspec.lsp.buffer import Buffer
from convspec.lsp.cursor import entry_at

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


def published(buffer: Buffer, diagnostic: Diagnostic) -> types.Diagnostic:
    """One that lies in an included file is shown where this file uses it, with a link."""
    lines = [diagnostic.message, *(f"{kind}: {text}" for kind, text in diagnostic.footers)]
    related = [label for label in diagnostic.labels if label.text]
    related += [
        Label(call.span, f"in block `{call.block}`, used here") for call in diagnostic.calls
    ]
    if diagnostic.span and not buffer.holds(diagnostic.span):
        lines[0] += f" ({Path(diagnostic.span.source.name).name}, line {diagnostic.line})"
        related.insert(0, Label(diagnostic.span, diagnostic.message))
    span = _place(buffer, diagnostic)
    return types.Diagnostic(
        buffer.text.range(span) if span else buffer.text.between(0, 0),
        "\n".join(map(printable, lines)),
        severity=_SEVERITIES[diagnostic.severity],
        code=diagnostic.code,
        source="convspec",
        related_information=[
            types.DiagnosticRelatedInformation(buffer.location(each.span), printable(each.text))
            for each in related
        ],
    )


def _place(buffer: Buffer, diagnostic: Diagnostic) -> Span | None:
    """Its own place, or else the use of the block that has it, or else the include of its file."""
    spans = [diagnostic.span, *(call.span for call in diagnostic.calls)]
    found = next((span for span in spans if span and buffer.holds(span)), None)
    if found or not diagnostic.span or not (include := entry_at(buffer.tree, "include")):
        return found
    key, files = include
    name = Path(diagnostic.span.source.name).name
    written = [value for _, value in files.entries] if isinstance(files, Mapping) else []
    naming = (each for each in written if isinstance(each, Scalar) and Path(each.text).name == name)
    return next(naming, key).span
