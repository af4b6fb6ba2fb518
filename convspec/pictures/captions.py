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
    """A block that enlarges or pools has the family of the layer that does it. A global pool does
    not count, since a block has one for a gate."""
    if not scope.children:
        return scope.nodes[0].op.family if scope.nodes else "shaping"
    nodes = [child.nodes[0] for child in scope.children if child.nodes]
    inner = {node.op.family for node in nodes if max(node.spatial_shape, default=1) > 1}
    return next((each for each in ("upsampling", "pooling") if each in inner), "block")


def details(scope: Scope) -> list[str]:
    lines = []
    if scope.nodes:
        lines += [*_window(scope.nodes[0]), *_operation(scope)]
    elif len(copies := _only_copies(scope)) > 1 and copies[0].is_block:
        lines.append(f"{len(copies)} × {copies[0].kind}")
    shared = scope.sharer and scope.sharer.shares
    if shared and (scope.children or any(node.op.parameters for node in scope.nodes)):
        lines.append(f"shares {shared.path}")
    return lines


def dilations(nodes: list[Node]) -> list[str]:
    """For a closed box: the range of the dilations inside, if any is above 1."""
    found = {axis.window.dilation for node in nodes for axis in slides(node)}
    if max(found, default=1) == 1:
        return []
    return [
        f"dilation {min(found)} to {max(found)}" if len(found) > 1 else f"dilation {max(found)}"
    ]


def layer_name(path: str) -> str:
    """A path that starts with a position would read as a plain number."""
    return f"layer {path}" if path[:1].isdigit() else path


def path_of(node: Node) -> str:
    """That of the outermost layer that ends with the tensor, which is how a spec would name it."""
    ending = [each for each in node.scope.lineage() if each.output is node and each.parent]
    return next((each for each in reversed(ending) if not each.is_copies), node.scope).path


def paths_of(nodes: list[Node], copies: int) -> str:
    """Tensors from inside a box of so many copies, as in `stack.*.skip`."""
    paths = [path_of(node).split(".") for node in nodes]
    if len({len(path) for path in paths}) > 1:
        return count(len(paths), "inner layer")
    parts = [each[0] if len(set(each)) == 1 else "*" for each in zip(*paths, strict=True)]
    # The last copy's tensor may be the box's own output, which has a line of its own.
    is_all = len(paths) == 1 or (copies > 1 and copies - 1 <= len(paths) <= copies)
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
