"""What is said of one layer, in the report's panel and in the editor."""

from collections.abc import Iterator

from convspec.analysis.calculator.formula import cost_lines, legend, size_lines, slides
from convspec.analysis.summary import Row
from convspec.diagnostics.wording import byte_size, count, per_axis_text, shape_text, shortened

_MOST_INPUTS, _MOST_ARGS = 6, 12


def shape_change(row: Row) -> str:
    inputs = row.scope.inputs
    given = [shape_text(node.shape) for node in inputs[:_MOST_INPUTS] if not node.broken]
    if len(inputs) > _MOST_INPUTS:
        given.append("…")
    return f"{', '.join(given)} → {shape_text(row.shape) if row.shape else '?'}"


def output_bytes(row: Row) -> int:
    """What the layer writes for one sample in float32; for a block, what all of its layers do."""
    if row.children:
        return sum(map(output_bytes, row.children))
    return 4 * row.scope.output.size if row.shape and row.scope.output else 0


def layer_facts(row: Row) -> Iterator[tuple[str, list[str]]]:
    """Titles, each with its lines, for a row whose shape is known."""
    scope = row.scope
    if scope.is_block and scope.options:
        args = list(scope.options.items())[:_MOST_ARGS]
        yield "args", [shortened(f"{name} = {value}", 80) for name, value in args]
    if scope.nodes:
        if axes := slides(scope.nodes[0]):
            yield "size", size_lines(axes)
            yield "where", legend(axes)
        yield from ((title, [text]) for title, text in cost_lines(scope.nodes[0]).items())
    if row.children:
        totals = count(row.params, "parameter"), count(row.macs, "MAC")
        yield "in all", [count(len(list(row.folded(None))), "layer"), *totals]
    written = "its layers' outputs" if row.children else "its output"
    yield "memory", [f"{byte_size(output_bytes(row))} for {written}, one sample in float32"]
    if row.receptive_field and row.stride:
        yield "receptive field", [f"{shape_text(row.receptive_field)} of the network's input"]
        step = per_axis_text(row.stride)
        yield "total stride", [f"{step}: the step between outputs, in the network's input"]
    else:
        yield "receptive field", ["the whole input"]
    if shared := scope.sharer and scope.sharer.shares:
        yield "shares", [f"the weights of {shared.path}, where they are counted"]
