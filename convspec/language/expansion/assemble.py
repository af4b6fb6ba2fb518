"""From a parsed spec to its graph, and to the errors that expansion finds."""

from pathlib import PurePath
from typing import NamedTuple

from convspec.diagnostics import Diagnostic, Span, SpecError, error
from convspec.diagnostics.wording import quoted, shape_text
from convspec.graph import Graph, Node, Scope
from convspec.graph.graph import ancestors
from convspec.language.document import Document, Overrides
from convspec.language.expansion.context import Context
from convspec.language.expansion.expander import Expander
from convspec.language.expansion.inputs import InputBuilder
from convspec.language.expansion.items import Item, ItemReader
from convspec.language.expansion.names import Binding, Frame
from convspec.language.expansion.nesting import check_nesting
from convspec.language.expansion.references import find_at
from convspec.language.options import inner_entry
from convspec.language.tree import Tree


class Assembly(NamedTuple):
    """The graph goes as far as the mistakes allow. `problems` leaves out the failures of the
    declared size, which are on the nodes. `items` holds each written layer by its scopes' span."""

    document: Document
    graph: Graph
    problems: list[Diagnostic]
    items: dict[Span, Item]
    written: ItemReader
    warnings: list[Diagnostic]


def assemble(tree: Tree, overrides: Overrides) -> Assembly:
    """Raises only for a limit, or for a block that calls itself."""
    problems: list[Diagnostic] = []
    document = Document(tree, overrides, problems)
    context, root = Context(document), Scope("", "", "network", document.start)
    try:
        reader = ItemReader(document)
        check_nesting(reader)
        frame, inputs = _start(document, context, root)
        Expander(context).expand_list(reader.layers, frame)
        for item in reader.items:
            context.check_unused(item, root)
        outputs = _outputs(document, context, frame, inputs)
    except SpecError as problem:
        raise SpecError([*problems, *problem.diagnostics]) from None
    root.output = frame.previous
    nodes = context.builder.nodes
    if overrides.outputs and outputs:
        kept = ancestors([*inputs.values(), *outputs.values()])
        nodes = [node for node in nodes if node in kept]
        _prune(root, kept)
    used = {parameter.name for node in nodes for parameter in node.op.parameters}
    spare = {name: each for name, each in context.builder.parameters.items() if name not in used}
    header = document.header
    name = (header and header.name) or PurePath(tree.span.source.name).stem
    description = (header and header.description) or ""
    graph = Graph(name, description, root, inputs, nodes, outputs, spare)
    problems += _unmet_expectations(context, set(nodes))
    items = {item.key.span: item for item in reader.items}
    return Assembly(document, graph, problems, items, reader, list(context.warnings.values()))


def _start(document: Document, context: Context, root: Scope) -> tuple[Frame, dict[str, Node]]:
    builder, inputs, names = InputBuilder(context.builder), {}, {}
    for name, (options, entries, span) in document.inputs.items():
        scope = Scope(name, name, "input", span, root)
        scope.option_spans = {key: entry.span for key, entry in entries.items()}
        if options:
            scope.allow, scope.options = options.allow, vars(options)
            scope.output = context.attempt(scope, builder.add, scope, options)
        if scope.nodes:
            inputs[name] = scope.nodes[0]
        names[name] = Binding(scope.output, scope, {})
    root.input_names = tuple(names)
    root.inputs = tuple(binding.tensor for binding in names.values() if binding.tensor)
    frame = Frame(
        root, next((each.tensor for each in names.values()), None), document.variables, None, 0
    )
    frame.names |= names
    frame.certain = bool(names) and "layers" in document.entries
    return frame, inputs


def _outputs(
    document: Document, context: Context, frame: Frame, inputs: dict[str, Node]
) -> dict[str, Node]:
    entry = None if document.overrides.outputs else document.entries.get("outputs")
    written = (document.header and document.header.outputs) or ()
    sources = {name: output.source or name for name, output in written}
    names = document.overrides.outputs or [name for name, _ in written]
    outputs: dict[str, Node] = {}

    def add(name: str, path: str, span: Span) -> None:
        binding = find_at(frame, path, span)
        if name in outputs or name in inputs:
            taken = "an input" if name in inputs else "another output"
            raise error(
                "duplicate-name", f"the output {quoted(name)} has the name of {taken}", span=span
            )
        if binding.tensor and binding.tensor.dtype == "int64":
            raise error("wrong-dtype", "tokens cannot be an output", "add an `embedding`", span)
        if binding.tensor and not binding.left_out:
            outputs[name] = binding.tensor

    for index, name in enumerate(names or ["output"]):
        span = inner_entry(entry, [index, name, "from"]).span if entry else document.start
        context.attempt(
            frame.scope, add, name, sources.get(name, name) if names else "previous", span
        )
    if not outputs and not document.problems:
        message = "every output is left out by its `when`"
        document.problems.append(Diagnostic("bad-structure", message, span=span))
    return outputs


def _prune(scope: Scope, kept: set[Node]) -> bool:
    """Drop what a cut leaves unused from the tree, and say whether anything is left."""
    scope.nodes = [node for node in scope.nodes if node in kept]
    scope.children = [child for child in scope.children if _prune(child, kept)]
    if scope.output not in kept:
        scope.output = scope.children[-1].output if scope.children else None
    return bool(scope.nodes or scope.children)


def _unmet_expectations(context: Context, nodes: set[Node]) -> list[Diagnostic]:
    unmet: dict[Span, Diagnostic] = {}
    for scope, shape in context.expected:
        node = scope.output
        if node in nodes and node and not node.broken and node.shape != shape:
            message = (
                f"expected {shape_text(shape)}, but `{scope.path}` gives {shape_text(node.shape)}"
            )
            unmet.setdefault(
                scope.span, scope.locate(Diagnostic("expect-failed", message, option="expect"))
            )
    return list(unmet.values())
