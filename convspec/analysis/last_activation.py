"""The activation that bounds an output, so that it is not applied a second time."""

from convspec.graph import Node, ops

_BOUNDING = {
    "softmax": "softmax", "log_softmax": "log_softmax", "sigmoid": "sigmoid",
    "hard_sigmoid": "sigmoid", "tanh": "tanh", "l2_norm": "l2_norm",
}  # fmt: skip
_PAIRS = {
    ("sigmoid", "clamp"): "sigmoid",
    ("softmax", "clamp"): "softmax",
    ("log_softmax", "exp"): "softmax",
}
_MOST_NODES = 1000


def last_activation(output: Node) -> str | None:
    """It holds through whatever only moves, picks or averages values, and through the mean of
    several branches that all end in it."""
    found: set[str | None] = set()
    # Each node waits with the factor by which its values reach the output.
    waiting = [(output, 1.0)]
    for _ in range(_MOST_NODES):
        if not waiting:
            return found.pop() if len(found) == 1 else None
        node, factor = waiting.pop()
        op = _as_one_function(node)
        if isinstance(op, ops.Activation) and op.function in _BOUNDING:
            # A softmax over space is no softmax of the classes.
            is_whole = abs(factor - 1) < 1e-3 and (op.axis == 0 or len(output.shape) == 1)
            found.add(_BOUNDING[op.function] if is_whole else None)
        elif isinstance(op, ops.Affine) and len(op.scale) == 1 and not any(op.shift):
            waiting.append((node.inputs[0], factor * op.scale[0]))
        elif isinstance(op, ops.Elementwise) and op.operation == "add":
            waiting += [(each, factor * len(node.inputs)) for each in node.inputs]
        elif _keeps_bounds(op):
            waiting += [(each, factor) for each in node.operands]
        else:
            return None
    return None


def _as_one_function(node: Node) -> ops.Op:
    """The node's op, or the activation that it amounts to with the one before it."""
    match node.op, node.inputs and node.inputs[0].op:
        case ops.Activation(second), ops.Activation(first, _, axis) if (first, second) in _PAIRS:
            return ops.Activation(_PAIRS[first, second], axis=axis)
    return node.op


def _keeps_bounds(op: ops.Op) -> bool:
    match op:
        case ops.Reduce() | ops.Elementwise():
            return op.operation in ("mean", "max", "min", "maximum", "minimum")
        case ops.Resize() | ops.PixelShuffle() | ops.Concat():
            return True
    return op.passes_through or op.family in ("shaping", "pooling")
