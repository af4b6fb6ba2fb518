"""Holding what a spec states of its inputs and outputs to their shapes."""

from collections.abc import Iterator

from convspec.diagnostics import Diagnostic, SpecError
from convspec.diagnostics.wording import choices, shape_text
from convspec.graph import Graph
from convspec.language.document import Document
from convspec.language.tasks import TaskOptions


def unsuited(graph: Graph, document: Document) -> Iterator[Diagnostic]:
    for name, (options, entries, _) in document.inputs.items():
        for key, axes, spelt in (("image", 2, "two axes"), ("audio", 1, "one axis")):
            if key in entries and options and getattr(options, key) != "unknown":
                shape = graph.inputs[name].shape
                if len(shape) != 1 + axes or options.dtype == "int64":
                    message = f"`{key}` feeds channels on {spelt}, not {shape_text(shape)}"
                    yield Diagnostic("wrong-rank", message, span=entries[key].key.span)
    entry = document.entries.get("task") or document.entries.get("outputs")
    span = entry.span if entry and not document.overrides.stated.tasks else None
    try:
        tasks = stated_tasks(graph, document)
    except SpecError as problem:
        yield from problem.diagnostics
        return
    for name, task in tasks.items():
        if not task.suits(shape := graph.outputs[name].shape):
            message = task.unsuited(name, shape)
            yield Diagnostic("bad-task", message, "`values` suits any output", span)


def stated_tasks(graph: Graph, document: Document) -> dict[str, TaskOptions]:
    """By output. A spec's `task` says nothing of a cut."""
    header, tasks = document.header, {}
    if header and header.task and not document.overrides.outputs:
        if len(graph.outputs) > 1:
            message = f"`task` is for an only output, and there are {choices(graph.outputs, 'and')}"
            help = f"state each, as in `outputs: {{{next(iter(graph.outputs))}: {{task: values}}}}`"
            span = document.entries["task"].key.span
            raise SpecError([Diagnostic("conflicting-options", message, help, span)])
        tasks = dict.fromkeys(graph.outputs, header.task)
    for name, output in (header and header.outputs) or ():
        if output.task and name in graph.outputs:
            tasks[name] = output.task
    return tasks | document.overrides.stated.tasks_of(graph.outputs)
