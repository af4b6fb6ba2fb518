"""A network's layers, costs and memory, as data."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from convspec.analysis import memory
from convspec.analysis.receptive import receptive_fields
from convspec.graph import Graph, Node, Scope

_MOST_ROWS_BY_DEFAULT = 50


class Row(NamedTuple):
    """A layer, or a block with the totals of the layers in it. A shared tensor counts at its
    first use. `shape` is None only in a network with errors."""

    name: str
    kind: str
    shape: tuple[int, ...] | None
    params: int
    macs: int
    receptive_field: tuple[int, ...] | None
    stride: tuple[Fraction, ...] | None
    children: "tuple[Row, ...]"
    scope: Scope

    def folded(self, depth: int | None) -> "Iterator[Row]":
        """The rows inside, opened `depth` levels down, or all the way."""
        for child in self.children:
            if child.children and depth != 1:
                yield from child.folded(depth and depth - 1)
            else:
                yield child

    def to_json(self) -> dict[str, Any]:
        strides = [int(s) if s.denominator == 1 else float(s) for s in self.stride or ()]
        return {
            "name": self.name,
            "kind": self.kind,
            "shape": list(self.shape or ()),
            "params": self.params,
            "macs": self.macs,
            "receptive_field": self.receptive_field and list(self.receptive_field),
            "stride": self.stride and strides,
        }


class Summary:
    """`params` counts learned values, and `macs` is for one sample. Bytes are for float32."""

    def __init__(self, graph: Graph, batch: int = 1) -> None:
        self.name = graph.name
        self.batch = batch
        self.inputs = {name: node.shape for name, node in graph.inputs.items()}
        self.outputs = {name: node.shape for name, node in graph.outputs.items()}
        self.root = _rows(graph)
        self.params = self.root.params
        self.macs = self.root.macs
        self.weight_bytes = memory.weight_bytes(graph)
        self.activation_bytes = batch * memory.peak_activation_bytes(graph)
        self.training_bytes = memory.training_bytes(graph, batch)

    @property
    def layers(self) -> list[Row]:
        """Every layer, with blocks opened."""
        return list(self.root.folded(None))

    def rows(self, depth: int | None = None) -> list[Row]:
        """The layers with blocks folded at `depth`; by default, the deepest that fits a screen."""
        if depth:
            return list(self.root.folded(depth))
        rows, depth = list(self.root.folded(1)), 2
        while any(row.children for row in rows):
            deeper = list(self.root.folded(depth))
            if len(deeper) > _MOST_ROWS_BY_DEFAULT:
                break
            rows, depth = deeper, depth + 1
        return rows

    def to_json(self, depth: int | None = None) -> dict[str, Any]:
        totals = ("name", "params", "macs", "inputs", "outputs", "batch")
        totals_in_bytes = ("weight_bytes", "activation_bytes", "training_bytes")
        layers = [row.to_json() for row in self.root.folded(depth)]
        return {key: getattr(self, key) for key in totals + totals_in_bytes} | {"layers": layers}

    def table(self, depth: int | None = None, markdown: bool = False) -> str:
        from convspec.analysis.summary_table import summary_table

        return summary_table(self, depth, markdown)

    def __str__(self) -> str:
        return self.table()


def _rows(graph: Graph) -> Row:
    fields = receptive_fields(graph)
    params: dict[Node, int] = {}
    for parameter, node in graph.owners.items():
        params[node] = params.get(node, 0) + parameter.size * parameter.learned

    def row(scope: Scope) -> Row:
        children = tuple(map(row, scope.children))
        sound = [node for node in scope.nodes if not node.broken]
        output = scope.output if scope.output and not scope.output.broken else None
        field = fields.get(output) if output else None
        return Row(
            scope.path,
            f"{children[0].kind} ×{len(children)}" if scope.is_copies else scope.kind,
            output.shape if output else None,
            sum([params.get(node, 0) for node in sound] + [each.params for each in children]),
            sum([node.macs for node in sound] + [each.macs for each in children]),
            field and field.size,
            field and field.stride,
            children,
            scope,
        )

    return row(graph.root)
