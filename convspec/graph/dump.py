"""A graph as text, with a line for each node."""

from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING

from convspec.arithmetic.window import Window
from convspec.diagnostics.wording import shape_text
from convspec.graph import ops
from convspec.graph.parameter import FixedFilter, Parameter
from convspec.support.unique_names import UniqueNames

if TYPE_CHECKING:
    from convspec.graph.graph import Graph, Node


def graph_text(graph: "Graph") -> str:
    unique = UniqueNames(separator="#")
    names = {node: f"%{unique.new(node.scope.path)}" for node in graph.nodes}
    lines = [f"{names[node]}: {node_text(node, names)}" for node in graph.nodes]
    lines += [f"output {name} = {names[node]}" for name, node in graph.outputs.items()]
    return "\n".join(lines)


def node_text(node: "Node", names: "Mapping[Node, str]") -> str:
    arguments = [names[each] for each in node.inputs]
    if isinstance(node.op, ops.Input):
        arguments.append(node.dtype)
    else:
        values = ((field, getattr(node.op, field.name)) for field in fields(node.op))
        arguments += [
            f"{field.name}={_text(value)}"
            for field, value in values
            if value is not None and value != field.default
        ]
    return f"{shape_text(node.shape)} = {type(node.op).__name__}({', '.join(arguments)})"


def _text(value: object) -> str:
    if isinstance(value, Parameter):
        return value.name
    if isinstance(value, FixedFilter):
        return f"fixed {shape_text(value.shape)}"
    if isinstance(value, Window):
        stated = (pair for pair in value._asdict().items() if pair not in _WINDOW_DEFAULTS)
        return " ".join(f"{key} {number}" for key, number in stated)
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    return str(value)


_WINDOW_DEFAULTS = Window._field_defaults.items()
