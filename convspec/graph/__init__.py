"""The graph of ops that layers expand into. It holds shapes and names, never arrays."""

from convspec.graph.graph import Graph, Node, Scope
from convspec.graph.parameter import FixedFilter, Parameter

__all__ = ["FixedFilter", "Graph", "Node", "Parameter", "Scope"]
