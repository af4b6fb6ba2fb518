"""What a diagram says of a layer, and the family whose colour it has."""

from collections.abc import Iterator

from convspec.analysis.calculator.formula import slides
from convspec.diagnostics.wording import count, per_axis_text, shape_text
from convspec.graph import Node, Scope, ops

#: Characters in a kernel and a stride that still share a line.
_SHORT_LINE = 12


def kind(scope: Scope) -> str:
    op = scope.nodes[0].op if scope.nodes else None
    return op.function if isinstance(op, ops.Activation) else scope.kind


def activations(scope: Scope) -> list[str]:
    """Those that the layer's `activation` option adds."""
    return [node.op.function for node in scope.nodes[1:] if isinstance(node.op, ops.Activation)]


def family(scope: Scope) -> str:
    """A block that enlarges or pools has the family of the layer that does it. One that keeps the
    size or leaves a single cell does not count, since a block has those for its gates."""
    if not scope.children:
        return scope.nodes[0].op.family if scope.nodes else "shaping"
    nodes = [child.nodes[0] for child in scope.children if child.nodes]
    inner = {
        node.op.family
        for node in nodes
        if max(node.spatial_shape, default=1) > 1
        and node.spatial_shape != node.inputs[0].spatial_shape
    }
    return next((each for each in ("upsampling", "pooling") if each in inner), "block")


def details(scope: Scope) -> list[str]:
    lines = []
    if scope.nodes:
        lines += [*_window(scope.nodes[0]), *_operation(scope)]
    elif len(copies := _only_copies(scope)) > 1 and copies[0].is_block:
        lines.append(f"{len(copies)} × {copies[0].kind}")
    shared = scope.sharer and scope.sharer.shares
    if shared and (scope.children or any(node.op.parameters for node in scope.nodes)):
        beside = shared.parent in set(scope.lineage())
        lines.append(f"shares {shared.name if beside else shared.path}")
    return lines


def dilations(nodes: list[Node]) -> list[str]:
    """For a closed box: the range of the dilations inside, if any is above 1."""
    found = [axis.window.dilation for node in nodes for axis in slides(node)] or [1]
    least, most = min(found), max(found)
    if most == 1:
        return []
    return [f"dilation {least} to {most}" if least < most else f"dilation {most}"]


def layer_name(path: str) -> str:
    """A path that starts with a position would read as a plain number."""
    return f"layer {path}" if path[:1].isdigit() else path


def taker_name(taker: Scope, holder: Scope) -> str:
    """For a layer that reads from inside `holder`: the outermost block around it, beside that."""
    shared = set(holder.lineage())
    blocks = [each for each in taker.lineage() if each.is_block and each not in shared]
    scope = blocks[-1] if blocks else taker
    return f"{scope.kind} (layer {scope.path})" if scope.path.isdigit() else scope.path


def _ending_with(node: Node) -> list[Scope]:
    """The layers whose output the tensor is, outermost first. A spec would name the first."""
    ending = [each for each in node.scope.lineage() if each.output is node and each.parent]
    return ending[::-1] or [node.scope]


def paths_of(nodes: list[Node], copies: int) -> str:
    """Tensors from inside a box of so many copies, as in `stack.*.skip`."""
    if len(nodes) == 1:
        return _ending_with(nodes[0])[0].path
    layers = [next(each for each in _ending_with(node) if not each.is_copies) for node in nodes]
    paths = [layer.path.split(".") for layer in layers]
    if len({len(path) for path in paths}) > 1:
        return count(len(paths), "inner layer")
    parts = [each[0] if len(set(each)) == 1 else "*" for each in zip(*paths, strict=True)]
    # The last copy's tensor may be the box's own output, which has a line of its own.
    is_all = copies - 1 <= len(paths) <= copies
    return ".".join(parts) if is_all else f"{len(paths)} of {'.'.join(parts)}"


def _window(node: Node) -> list[str]:
    windows = [axis.window for axis in slides(node)]
    if not windows:
        return []
    kernel = shape_text(window.kernel for window in windows)
    lines = [kernel if len(windows) > 1 else f"kernel {kernel}"]
    for key in ("stride", "dilation"):
        values = [getattr(window, key) for window in windows]
        if max(values) > 1:
            lines.append(f"{key} {per_axis_text(values)}")
    if len(lines) > 1 and len(lines[0] + lines[1]) < _SHORT_LINE:
        lines[:2] = [f"{lines[0]}, {lines[1]}"]
    if (groups := getattr(node.op, "groups", 1)) > 1:
        lines.append("depthwise" if groups == node.inputs[0].shape[0] else f"{groups} groups")
    return lines


def _operation(scope: Scope) -> Iterator[str]:
    """What the kind alone leaves open."""
    if "op" in scope.options:
        yield str(scope.options["op"])
    if axis := scope.options.get("axis"):
        yield f"axis {axis}"
    if (operands := len(scope.nodes[0].operands)) > 2:
        yield f"of {operands:,}"


def _only_copies(scope: Scope) -> list[Scope]:
    """The children, if all are copies of one written layer."""
    if len(scope.children) == 1 and scope.children[0].is_copies:
        scope = scope.children[0]
    return scope.children if len({child.span for child in scope.children}) == 1 else []
