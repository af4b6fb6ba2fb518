"""The `forward` method of one class."""

from collections.abc import Iterable
from typing import NamedTuple

from convspec.backends.torch.parts import Body, Part, Statement
from convspec.backends.torch.text import identifier, literal
from convspec.graph import Graph, Node, Scope
from convspec.support.unique_names import UniqueNames


class CodeLine(NamedTuple):
    code: str
    shapes: tuple[tuple[int, ...], ...] = ()


class Forward:
    """A tensor that only the next statement reads is `x`, or `out` if the input `x` is read again.
    Any other is named after its layer."""

    def __init__(self, graph: Graph, part: Part, body: Body, reserved: Iterable[str]) -> None:
        self.graph, self.part, self.body = graph, part, body
        self.names = UniqueNames([*reserved, "x", "out"])
        self.variables: dict[Node | Part, str] = {}
        #: What each statement reads, and at the end what is returned.
        self.reads = [*(each.reads for each in body.statements), body.writes]
        self.last_use = {node: index for index, reads in enumerate(self.reads) for node in reads}
        self.running = "x"

    def lines(self) -> list[CodeLine]:
        """The signature, then the statements."""
        lines = [self._signature()]
        for index, statement in enumerate(self.body.statements):
            code = self._expression(statement)
            shapes = tuple(node.shape for node in statement.writes)
            if statement.writes == self.body.writes and not self._returns_dict:
                return [*lines, CodeLine(f"return {code}", shapes)]
            targets = [self._assign(node, index, statement) for node in statement.writes]
            lines.append(CodeLine(f"{_tuple(targets)} = {code}", shapes))
        results = [self.variables[node] for node in self.body.writes]
        if self._returns_dict:
            pairs = zip(map(literal, self.graph.outputs), results, strict=True)
            return [*lines, CodeLine(f"return {{{', '.join(map(': '.join, pairs))}}}")]
        return [*lines, CodeLine(f"return {_tuple(results)}")]

    @property
    def _returns_dict(self) -> bool:
        return self.body.scope is self.graph.root and len(self.body.writes) > 1

    def _signature(self) -> CodeLine:
        scope = self.body.scope
        written = dict(reversed([*zip(scope.inputs, scope.input_names, strict=False)]))
        for node in self.body.reads:
            name = node.scope.name if scope is self.graph.root else written.get(node, "x")
            if name in ("input", "x") and "x" not in self.variables.values():
                self.variables[node] = "x"
                self.running = "out" if self.last_use.get(node) else "x"
            else:
                self.variables[node] = self.names.new(identifier(name, "tensor"))
        for part in self.body.borrows:
            name = part.name if part.is_named else part.hint
            self.variables[part] = self.names.new(identifier(f"shared_{name}", "shared"))
        parameters = [
            f"{name}: {'Tensor' if isinstance(each, Node) else 'nn.Module'}"
            for each, name in self.variables.items()
        ]
        count = len(self.body.writes)
        result = f"tuple[{'Tensor, Tensor' if count == 2 else 'Tensor, ...'}]"
        result = "dict[str, Tensor]" if self._returns_dict else result if count > 1 else "Tensor"
        return CodeLine(f"def forward({', '.join(['self', *parameters])}) -> {result}:")

    def _expression(self, statement: Statement) -> str:
        code, *others = (self.variables[node] for node in statement.reads)
        for action in statement.actions:
            layer = self._module(action.part) if action.part else ""
            lent = map(self._module, action.lent)
            code = action.template.format(code, *others, *lent, layer=layer)
        return code

    def _module(self, part: Part) -> str:
        """A part of this class, or one that `forward` is handed."""
        if route := part.route_from(self.part):
            return "self" + "".join(each.access for each in route)
        return self.variables[part]

    def _assign(self, node: Node, index: int, statement: Statement) -> str:
        scope = statement.scope if statement.scope.output is node else node.scope
        passing = self.last_use[node] == index + 1 and node is statement.writes[0]
        beside = (each for each in self.reads[index + 1] if each is not node)
        # Where other named tensors are read with it, the layer's name is clearer than `x`.
        stands_out = not scope.is_numbered and any(self.variables.get(x) != "x" for x in beside)
        name = self.running if passing and not stands_out else self.names.new(self._name_of(scope))
        self.variables[node] = name
        return name

    def _name_of(self, scope: Scope) -> str:
        if scope.kind == "input":
            return identifier(f"normalized_{scope.name}", "normalized")
        path = scope.path.removeprefix(f"{self.body.scope.path}.")
        return identifier(scope.kind if path.isdigit() else path, identifier(scope.kind, "layer"))


def _tuple(names: list[str]) -> str:
    """Names with commas, in brackets if they are long, so that the line can be broken."""
    text = ", ".join(names)
    return f"({text})" if len(names) > 1 and len(text) > 40 else text
