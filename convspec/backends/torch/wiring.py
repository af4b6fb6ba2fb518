"""What crosses the edge of each layer and block, and who owns and trains each weight."""

from collections import defaultdict

from convspec.graph import Graph, Node, Parameter, Scope, ops


class Wiring:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.live = set(graph.live)
        self._order = {node: index for index, node in enumerate(graph.nodes)}
        self._reads: dict[Scope, dict[Node, None]] = defaultdict(dict)
        self._writes: dict[Scope, set[Node]] = defaultdict(set)
        for node in graph.live:
            inside = set(node.scope.lineage())
            for source in node.inputs:
                self._connect(source, inside)
        for node in graph.outputs.values():
            self._connect(node, set())
        self.trained = _reached_by_gradients(graph)

    def _connect(self, source: Node, reader: set[Scope]) -> None:
        writer = set() if isinstance(source.op, ops.Input) else set(source.scope.lineage())
        for scope in reader - writer:
            self._reads[scope][source] = None
        for scope in writer - reader:
            self._writes[scope].add(source)

    def reads(self, scope: Scope) -> tuple[Node, ...]:
        """The tensors that come from outside, its declared inputs first."""
        found = self._reads[scope]
        return tuple(dict.fromkeys([*(each for each in scope.inputs if each in found), *found]))

    def writes(self, scope: Scope) -> tuple[Node, ...]:
        """The tensors that are needed outside, its own output first."""
        nodes = self._writes[scope]
        return tuple(sorted(nodes, key=lambda each: (each is not scope.output, self._order[each])))

    def owner(self, node: Node) -> Node | None:
        """The first node to use this one's weights, if it has any."""
        return next((self.graph.owners[each] for each in node.op.parameters), None)

    def computation(self, scope: Scope) -> list[object]:
        """Equal for two scopes when they do the same, with the same weights."""
        places = {node: index for index, node in enumerate(self.reads(scope))}
        steps: list[object] = [len(places)]
        for node in (node for inner in scope.walk() for node in inner.nodes if node in self.live):
            inputs = [places[each] for each in node.inputs]
            steps.append((node.op, node.shape[0], len(node.shape), inputs))
            places[node] = len(places)
        return [*steps, [places[each] for each in self.writes(scope)]]


def _reached_by_gradients(graph: Graph) -> set[Parameter]:
    """A layer that only lends its size to another is live, and still gets no gradient."""
    reached = set(graph.outputs.values())
    for node in reversed(graph.live):
        if node in reached:
            reached.update(node.operands)
    return {parameter for node in reached for parameter in node.op.parameters}
