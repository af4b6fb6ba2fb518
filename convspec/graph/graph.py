"""Nodes, the tree of layers that made them, and the graph that holds both."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

from convspec.arithmetic.formula import Axis
from convspec.arithmetic.size import Condition
from convspec.diagnostics import Call, Diagnostic, Span
from convspec.graph import ops
from convspec.graph.ops.base import DType
from convspec.graph.parameter import FixedFilter, Parameter
from convspec.graph.rules import Dims
from convspec.graph.space import GLOBAL, Along, Space


@dataclass(eq=False, repr=False, slots=True)
class Scope:
    """One layer as placed in the network, or a list of them.

    `kind` is a built-in kind, a block's name, `repeat` for the copies of a named repeated layer,
    `input` for an input, or `network` for the root. `options` are the layer's resolved options, or
    a block's args. Copies of one written layer have the same `span`.
    """

    name: str
    path: str
    kind: str
    span: Span
    parent: "Scope | None" = None
    is_block: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    #: Where each written option's value is, and where each operand of a join is named.
    option_spans: dict[str, Span] = field(default_factory=dict)
    operand_spans: tuple[Span, ...] = ()
    allow: tuple[str, ...] = ()
    #: The inline blocks that it was written in, which have no scopes of their own.
    inlined_from: tuple[Call, ...] = ()
    shares: "Scope | None" = None
    #: Whether `until` left the rest of this list out. A checkpoint may still have those layers.
    ends_early: bool = False
    children: "list[Scope]" = field(default_factory=list)
    nodes: "list[Node]" = field(default_factory=list)
    inputs: "tuple[Node, ...]" = ()
    input_names: tuple[str, ...] = ()
    output: "Node | None" = None

    @property
    def is_copies(self) -> bool:
        return self.kind == "repeat" and not self.is_block

    @property
    def is_numbered(self) -> bool:
        """Whether it has no name, and goes by its position."""
        return self.name.isascii() and self.name.isdigit()

    @property
    def sharer(self) -> "Scope | None":
        """The innermost scope, from this one out, that uses another's weights."""
        return next((each for each in self.lineage() if each.shares), None)

    def place(self, name: str) -> None:
        self.name = name
        self.path = f"{self.parent.path}.{name}" if self.parent and self.parent.path else name

    def walk(self) -> "Iterator[Scope]":
        """This scope and all inside it, in the order written."""
        yield self
        for child in self.children:
            yield from child.walk()

    def lineage(self) -> "Iterator[Scope]":
        """This scope and those that hold it, innermost first."""
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def locate(self, diagnostic: Diagnostic) -> Diagnostic:
        """The diagnostic, placed at this layer or at the option that it names."""
        span = diagnostic.span or self.option_spans.get(diagnostic.option or "", self.span)
        calls: list[Call] = []
        for scope in self.lineage():
            if scope.is_block and scope is not self:
                calls.append(Call(scope.kind, scope.span))
            calls += scope.inlined_from
        return diagnostic._replace(span=span, calls=tuple(calls), layer=self.path or None)


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """An op, and the one tensor that it gives. `shape` is `dims` at the declared input.

    `failure` is this op's complaint about the declared size. `broken` is also true of everything
    downstream of one, whose sizes then mean nothing.
    """

    op: ops.Op
    inputs: "tuple[Node, ...]"
    dims: Dims
    shape: tuple[int, ...]
    scope: Scope
    conditions: tuple[Condition, ...] = ()
    failure: Diagnostic | None = None
    broken: bool = False
    #: In a rebuilt graph, the node that gives the same values in the graph as it was written.
    stands_for: "Node | None" = None

    @property
    def written(self) -> "Node":
        return self.stands_for or self

    @property
    def layer_name(self) -> str | None:
        """The path of the layer whose result this is, if it is one."""
        scope = self.written.scope
        return scope.path if self.written is scope.nodes[-1] and scope.kind != "input" else None

    @property
    def dtype(self) -> DType:
        return self.op.dtype

    @property
    def spatial(self) -> Dims:
        """Tokens have no channels."""
        return self.dims if self.op.dtype == "int64" else self.dims[1:]

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        return self.shape if self.op.dtype == "int64" else self.shape[1:]

    @property
    def operands(self) -> "tuple[Node, ...]":
        """The inputs whose values are read. Any other gives only its size."""
        if self.op.reads == "size":
            return ()
        return self.inputs if self.op.reads == "all" else self.inputs[:1]

    def space(self, axis: int, operand: int = 0) -> Space:
        """How the op reads a spatial axis, from 0, of one of its operands."""
        inputs, result = [each.spatial_shape for each in self.inputs], self.spatial_shape
        if inputs and len(inputs[operand]) != len(result):
            return GLOBAL
        return self.op.space(Along(axis, operand, inputs, result))

    @property
    def is_pointwise(self) -> bool:
        """Whether each position reads only its own, in every input."""
        return all(
            self.space(axis, operand).kind == "pointwise"
            for operand, source in enumerate(self.inputs)
            for axis in range(max(len(source.spatial), len(self.spatial)))
        )

    @property
    def weight(self) -> Parameter | FixedFilter | None:
        return getattr(self.op, "weight", None)

    @property
    def dynamic(self) -> bool:
        return any(size.dynamic for size in self.dims)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def macs(self) -> int:
        return self.op.macs(self.inputs[0].shape, self.shape) if self.inputs else 0

    def __repr__(self) -> str:
        from convspec.graph.dump import node_text

        names = {each: f"%{each.scope.path}" for each in self.inputs}
        return f"%{self.scope.path}: {node_text(self, names)}"


@dataclass(eq=False, repr=False)
class Graph:
    """`nodes` are in an order in which they can run. `spare` holds the names that a weights file
    may have and need not: those of layers cut away, and a shared tensor's other names."""

    name: str
    description: str
    root: Scope
    inputs: dict[str, Node]
    nodes: list[Node]
    outputs: dict[str, Node]
    spare: dict[str, Parameter]

    def __str__(self) -> str:
        from convspec.graph.dump import graph_text

        return graph_text(self)

    @cached_property
    def owners(self) -> dict[Parameter, Node]:
        """Every parameter, in order, with the first node that uses it."""
        owners: dict[Parameter, Node] = {}
        for node in self.nodes:
            for parameter in node.op.parameters:
                owners.setdefault(parameter, node)
        return owners

    @property
    def params(self) -> int:
        """The number of learned values."""
        return sum(parameter.size for parameter in self.owners if parameter.learned)

    @property
    def macs(self) -> int:
        return sum(node.macs for node in self.nodes)

    @cached_property
    def live(self) -> list[Node]:
        """The inputs, and the nodes that an output depends on."""
        needed = ancestors([*self.inputs.values(), *self.outputs.values()])
        return [node for node in self.nodes if node in needed]

    @cached_property
    def readers(self) -> dict[Node, list[Node]]:
        """For each live node, the live nodes that take it as an input."""
        readers: dict[Node, list[Node]] = {node: [] for node in self.live}
        for node in self.live:
            for source in node.inputs:
                readers[source].append(node)
        return readers

    @cached_property
    def axes(self) -> list[Axis]:
        """The first input's spatial axes, then any others that later inputs bring."""
        by_input = [
            [size.formulas[0].axis for size in node.spatial] for node in self.inputs.values()
        ]
        first = by_input[0] if by_input else []
        return first + list(dict.fromkeys(a for axes in by_input for a in axes if a not in first))

    def vocabulary(self, tokens: Node) -> int | None:
        """How many different tokens an input may hold."""
        tables = [
            node.op.weight for node in self.readers[tokens] if isinstance(node.op, ops.Embedding)
        ]
        return min((table.shape[0] for table in tables), default=None)


def ancestors(nodes: Iterable[Node]) -> set[Node]:
    """These nodes, and all that they depend on."""
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.inputs
    return found
