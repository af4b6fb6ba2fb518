"""Everything that `check` does, from a spec's text to its graph and diagnostics."""

from typing import NamedTuple

from convspec.analysis import ends, expectations, lints
from convspec.diagnostics import Diagnostic, Source, Span, SpecError
from convspec.graph import Graph, Node
from convspec.language import yaml_reader
from convspec.language.document import Document, Overrides
from convspec.language.expansion.assemble import Assembly, assemble
from convspec.language.expansion.items import ItemReader
from convspec.support import limits

_MOST_FAILURES_TO_TRACE = 10


class Checked(NamedTuple):
    """`whole` is true when every layer expanded, even if the declared size then failed.
    `written` has the layers and blocks as they stand in the text."""

    document: Document
    graph: Graph
    diagnostics: list[Diagnostic]
    whole: bool
    written: ItemReader


def check(source: Source, overrides: Overrides) -> Checked:
    """Raises only where there is no graph at all: bad YAML, a limit, a block that calls itself."""
    found: list[Diagnostic] = []
    try:
        assembly = assemble(yaml_reader.parse(source, found), overrides)
    except SpecError as problem:
        raise SpecError(_in_order(_by_true_cause(found + problem.diagnostics))) from None
    found += assembly.problems
    whole = all(each.code == "expect-failed" for each in found)
    failures = _size_failures(assembly)
    sound = whole and not failures
    if sound:
        found += expectations.unmet(assembly.graph, assembly.document)
        found += ends.unsuited(assembly.graph, assembly.document)
    warnings = assembly.warnings + lints.warnings(assembly.graph, sound)
    if not whole:
        from convspec.analysis.faults import blame

        found = _by_true_cause(blame(assembly, found))
    diagnostics = _in_order(found + failures + warnings)
    return Checked(assembly.document, assembly.graph, diagnostics, whole, assembly.written)


def _by_true_cause(errors: list[Diagnostic]) -> list[Diagnostic]:
    from convspec.language.foreign_files import with_true_causes

    return with_true_causes(errors)


def _size_failures(assembly: Assembly) -> list[Diagnostic]:
    failed: dict[Span, tuple[Node, Diagnostic]] = {}
    for node in assembly.graph.nodes:
        if node.failure:
            failed.setdefault(node.scope.span, (node, node.failure))
    if not failed:
        return []
    from convspec.analysis.mismatch import branches, explained
    from convspec.analysis.repairs import Repairer, is_stretched

    repairer, diagnostics = Repairer(assembly), []
    turned = repairer.channels_first()
    new_sizes, offer = repairer.new_sizes()
    for index, (node, failure) in enumerate(failed.values()):
        parted = branches(assembly.graph, node) if index < _MOST_FAILURES_TO_TRACE else None
        edits = repairer.edits(node, parted) if failure.code != "channel-mismatch" else []
        # Shrinking the input until the larger operand fits is no way to stretch the smaller.
        sizes = [] if parted and is_stretched(node, parted) and edits else new_sizes
        offers = [each.text for each in turned] + ([offer] if sizes else [])
        offers += [edit.text for edit in edits]
        help = "\n".join(offers) or failure.help
        failure = failure._replace(help=help, repairs=(*turned, *sizes, *edits))
        diagnostics.append(explained(node, failure, parted))
    return diagnostics


def _place(diagnostic: Diagnostic) -> tuple[str, int, int]:
    return diagnostic.file or "", diagnostic.line or 0, diagnostic.column or 0


def _in_order(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    unique = {(each.code, each.span, each.message): each for each in diagnostics}
    ordered = sorted(unique.values(), key=_place)
    if len(ordered) > limits.REPORTED_ERRORS:
        message = f"the number of diagnostics is past the limit of {limits.REPORTED_ERRORS}"
        severe = any(each.severity == "error" for each in ordered)
        ordered = sorted(ordered, key=lambda each: each.severity)[: limits.REPORTED_ERRORS]
        if severe:
            ordered.append(Diagnostic("limit-exceeded", message, "mend these, and check again"))
    return ordered
