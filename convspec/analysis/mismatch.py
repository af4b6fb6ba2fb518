"""Explaining a failure at the declared size: the branches, where they parted, and why."""

from typing import NamedTuple

from convspec.diagnostics import Diagnostic, Label
from convspec.diagnostics.wording import cell_noun, count, listing, quoted, shape_text
from convspec.graph import Graph, Node, ops
from convspec.graph.graph import ancestors


class Branches(NamedTuple):
    """Two inputs of a node that disagree, by their place among its inputs. `resizers` are the
    layers since `fork` that change a size, the latest first."""

    places: tuple[int, int]
    fork: Node | None
    resizers: list[Node]


def branches(graph: Graph, node: Node) -> Branches | None:
    if len(node.inputs) < 2 or not node.failure:
        return None
    first = node.inputs[0]
    start = 1 if node.failure.code == "skip-size-mismatch" else 0
    differs = [each.shape[start:] != first.shape[start:] for each in node.inputs]
    other = differs.index(True) if any(differs) else 1
    left, right = ancestors([first]), ancestors([node.inputs[other]])
    latest_first = graph.nodes[::-1]
    fork = next((each for each in latest_first if each in left and each in right), None)
    resizers = [
        each
        for each in latest_first
        if (each in left) != (each in right)
        and each.inputs
        and each.shape[1:] != each.inputs[0].shape[1:]
    ]
    return Branches((0, other), fork, resizers)


def explained(node: Node, failure: Diagnostic, parted: Branches | None) -> Diagnostic:
    notes, labels = [*failure.notes], []
    if parted:
        for place in parted.places:
            source = node.inputs[place]
            text = f"{shape_text(source.shape)}, from {_name(source)}"
            if node.scope.operand_spans:
                labels.append(Label(node.scope.operand_spans[place], text))
            else:
                notes.append(f"{'`like`' if place else 'its input'} is {text}")
        if parted.fork:
            shape = shape_text(parted.fork.shape)
            notes.append(f"the branches part at {_name(parted.fork)}, which is {shape}")
        causes = [cause for each in parted.resizers if (cause := _cause(each))]
        notes += causes[:3] if failure.code == "skip-size-mismatch" else []
    elif node.inputs and (source := node.inputs[0]).scope.kind != "input":
        notes.append(f"its input is {shape_text(source.shape)}, from {_name(source)}")
    return node.scope.locate(failure._replace(notes=tuple(notes), labels=tuple(labels)))


def _name(node: Node) -> str:
    """The outermost layer that ends with this node, which is how a user would refer to it."""
    scopes = [each for each in node.scope.lineage() if each.output is node and each.path]
    scope = next((each for each in reversed(scopes) if not each.is_copies), node.scope)
    name = quoted(scope.path, 200)
    return f"{name} ({scope.kind})" if scope.is_numbered and not scope.is_block else name


def _cause(node: Node) -> str | None:
    """How a layer took a size somewhere that a plain scale would not."""
    if not isinstance(node.op, ops.Windowed):
        return None
    before, after = node.inputs[0].shape[1:], node.shape[1:]
    change = (
        f"{quoted(node.scope.path, 200)} ({node.scope.kind}) took {shape_text(before)} to "
        f"{shape_text(after)}"
    )
    axes = list(zip(node.op.windows, before, after, strict=True))
    if isinstance(node.op, ops.ConvTranspose):
        scales = all(size * window.stride == output for window, size, output in axes)
        return None if scales else change
    if all(size == output * window.stride for window, size, output in axes):
        return None
    dropped = [
        count(cells, cell_noun(len(axes), axis))
        for axis, (window, size, output) in enumerate(axes)
        if (cells := window.dropped(size, output))
    ]
    return change + (f" and dropped {listing(dropped)}" if dropped else "")
