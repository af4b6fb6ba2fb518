"""Holding a network to its spec's `expect` and `budget`."""

from collections.abc import Iterator

from convspec.analysis import memory
from convspec.diagnostics import Diagnostic
from convspec.diagnostics.wording import byte_size, choices, quoted, shape_text
from convspec.graph import Graph
from convspec.language.document import Document


def unmet(graph: Graph, document: Document) -> Iterator[Diagnostic]:
    params = graph.params
    # `expect` describes the whole network, so it says nothing about a cut one.
    if (expect := document.expect) and not document.overrides.outputs:
        if expect.params not in (None, params):
            message = f"expected {expect.params:,} parameters, but there are {params:,}"
            yield Diagnostic("expect-failed", message, span=document.expect_entries["params"].span)
        if expect.output:
            span = document.expect_entries["output"].span
            for message in _wrong_outputs(graph, expect.output):
                yield Diagnostic("expect-failed", message, span=span)
    if budget := document.budget:
        needed = memory.weight_bytes(graph) + memory.peak_activation_bytes(graph)
        amounts = {
            "params": (params, budget.params, "{:,} parameters".format),
            "macs": (graph.macs, budget.macs, "{:,} MACs".format),
            "memory": (needed, budget.memory, byte_size),
        }
        for key, (amount, most, text) in amounts.items():
            if most is not None and amount > most:
                message = f"the network needs {text(amount)}, over its budget of {text(most)}"
                help = "`convspec summary` shows each layer's share"
                yield Diagnostic("over-budget", message, help, document.budget_entries[key].span)


def _wrong_outputs(
    graph: Graph, expected: tuple[int, ...] | dict[str, tuple[int, ...]]
) -> Iterator[str]:
    if not isinstance(expected, dict):
        expected = {next(iter(graph.outputs)): expected}
    for name, shape in expected.items():
        if name not in graph.outputs:
            yield f"there is no output {quoted(name)}, only {choices(graph.outputs, 'and')}"
        elif graph.outputs[name].shape != shape:
            actual = shape_text(graph.outputs[name].shape)
            yield f"expected {quoted(name)} to be {shape_text(shape)}, but it is {actual}"
