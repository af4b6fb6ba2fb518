"""Adds nodes and parameters to a graph, and checks each as it comes."""

from convspec.diagnostics import error
from convspec.diagnostics.wording import past_limit, shape_text
from convspec.graph import ops
from convspec.graph.graph import Node, Scope
from convspec.graph.parameter import Parameter, Role, Start
from convspec.graph.rules import Rules, values
from convspec.support import limits

_INPUTS = {"nothing": (0,), "size": (1,), "one": (1,), "one_and_size": (1, 2)}


class Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        #: Every tensor under every name that it has; a shared one has several.
        self.parameters: dict[str, Parameter] = {}

    def add(self, scope: Scope, op: ops.Op, *inputs: Node) -> Node:
        assert op.reads == "all" or len(inputs) in _INPUTS[op.reads], f"{op} reads {op.reads}"
        rules = Rules()
        if op.needs_fixed_channels:
            rules.fixed(inputs[0].dims[0])
        dims = op.dims([node.dims for node in inputs], rules)
        after_failure = any(node.broken for node in inputs)
        failure = None if after_failure else rules.failure
        node = Node(op, inputs, dims, values(dims), scope, tuple(rules.conditions), failure)
        node.broken = after_failure or failure is not None
        if not inputs or dims is not inputs[0].dims:
            _check_limits(node)
        self.nodes.append(node)
        scope.nodes.append(node)
        return node

    def parameter(
        self,
        scope: Scope,
        suffix: str,
        shape: tuple[int, ...],
        role: Role,
        init: Start | None = None,
    ) -> Parameter:
        """Declare a layer's tensor, or find the one that it shares."""
        name = f"{scope.path}.{suffix}"
        parameter = Parameter(name, shape, role, init)
        sharer = scope.sharer
        if sharer and sharer.shares:
            theirs = sharer.shares.path + name.removeprefix(sharer.path)
            found = self.parameters.get(theirs)
            if not found or found.shape != shape:
                has = f"it is {shape_text(found.shape)}" if found else "there is no such tensor"
                message = f"cannot share `{theirs}`: {has}, and `{name}` is {shape_text(shape)}"
                raise error("share-mismatch", message, span=sharer.option_spans.get("share"))
            parameter = found
        self.parameters[name] = parameter
        return parameter


def check_shares_all(scope: Scope, shared: Scope) -> None:
    """A layer that shares takes every tensor of the other, not just some."""
    ours, theirs = (
        {each.name for inner in top.walk() for node in inner.nodes for each in node.op.parameters}
        for top in (scope, shared)
    )
    if unused := sorted(theirs - ours):
        message = f"cannot share `{shared.path}`: this layer has no use for `{unused[0]}`"
        raise error("share-mismatch", message, option="share")


def _check_limits(node: Node) -> None:
    for size in node.dims:
        flat = len(node.dims) == 1 and size.formulas
        largest = limits.EXPRESSION_NUMBER if flat or node.broken else limits.AXIS_SIZE
        if abs(size.value) > largest:
            raise past_limit(f"an axis of {size.value:,}", largest)
        if len(size.formulas) > limits.SIZE_TERMS:
            raise past_limit("the number of terms in this size", limits.SIZE_TERMS)
        for formula in size.formulas:
            if (formula.divisions or formula.terms) and formula.period > limits.TOTAL_STRIDE:
                raise past_limit("the total stride", limits.TOTAL_STRIDE)
