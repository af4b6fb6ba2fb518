"""The command line's diagnostics, in the protocol's form."""

from lsprotocol import types

from convspec.diagnostics import Diagnostic, Label, Span
from convspec.diagnostics.render import printable
from convspec.lsp.draft import Draft

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


def published(draft: Draft, diagnostic: Diagnostic) -> types.Diagnostic:
    """One that lies in an included file is shown where this file uses it, with a link."""
    lines = [diagnostic.message, *(f"{kind}: {text}" for kind, text in diagnostic.footers)]
    related = [label for label in diagnostic.labels if label.text]
    related += [
        Label(call.span, f"in block `{call.block}`, used here") for call in diagnostic.calls
    ]
    if diagnostic.span and not draft.holds(diagnostic.span):
        lines[0] += f", at {diagnostic.span}"
        related.insert(0, Label(diagnostic.span, diagnostic.message))
    span = _place(draft, diagnostic)
    return types.Diagnostic(
        draft.text.range(span) if span else draft.text.between(0, 0),
        "\n".join(map(printable, lines)),
        severity=_SEVERITIES[diagnostic.severity],
        code=diagnostic.code,
        source="convspec",
        related_information=[
            types.DiagnosticRelatedInformation(draft.location(each.span), printable(each.text))
            for each in related
        ],
    )


def _place(draft: Draft, diagnostic: Diagnostic) -> Span | None:
    spans = [diagnostic.span, *(call.span for call in diagnostic.calls)]
    return next((span for span in spans if span and draft.holds(span)), None)
