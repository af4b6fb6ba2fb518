"""Which layer each error is about, and which shapes can no longer be trusted."""

from convspec.diagnostics import Diagnostic, Span
from convspec.graph import Scope
from convspec.language.expansion.assemble import Assembly


def blame(assembly: Assembly, errors: list[Diagnostic]) -> list[Diagnostic]:
    """The errors, with their layers named. Expansion reads on past a slip such as `strid: 2` as if
    it were mended, to find the mistakes behind it. The shapes from there on are guesses, so their
    nodes are marked as broken."""
    owners = _scopes_by_key(assembly)
    blamed, guessed = [], set[Scope]()
    for each in errors:
        spans = [each.span, *(label.span for label in each.labels)]
        scopes = next((owners[span] for span in spans if span in owners), [])
        if scopes and not each.layer:
            guessed.update(inner for scope in scopes for inner in scope.walk())
            each = each._replace(layer=scopes[0].path)
        blamed.append(each)
    for node in assembly.graph.nodes:
        node.broken |= node.scope in guessed or any(source.broken for source in node.inputs)
    return blamed


def _scopes_by_key(assembly: Assembly) -> dict[Span | None, list[Scope]]:
    """For each written kind and option key, the layers that it helped to make."""
    owners: dict[Span | None, list[Scope]] = {}
    for item in assembly.items.values():
        scopes = [scope for use in item.uses for scope in use]
        entries = (item.placement | item.options).values()
        for span in {item.key.span, *(entry.key.span for entry in entries)}:
            owners.setdefault(span, []).extend(scopes)
    for name, declared in assembly.document.inputs.items():
        if node := assembly.graph.inputs.get(name):
            owners |= {entry.key.span: [node.scope] for entry in declared.entries.values()}
    return owners
