"""The `forward` method of one class."""

from collections.abc import Iterable
from typing import NamedTuple

from convspec.backends.torch.parts import Body, Part, Statement
from convspec.backends.torch.text import Names, identifier, literal
from convspec.graph import Graph, Node, Scope


class Line(NamedTuple):
    code: str
    shapes: tuple[tuple[int, ...], ...] = ()


class Forward:
    """A tensor that only the next statement reads is `x`, or `out` while an input has that name.
    Any other is named after its layer."""

    def __init__(self, graph: Graph, part: Part, body: Body, reserved: Iterable[str]) -> None:
        self.graph, self.part, self.body = graph, part, body
        self.names = Names([*reserved, "x", "out"])
        self.variables: dict[Node | Part, str] = {}
        self.last_use = {
            node: index for index, each in enumerate(body.statements) for node in each.reads
        }
        self.last_use |= dict.fromkeys(body.writes, len(body.statements))
        self.x_is_free_from = 0

    def lines(self) -> list[Line]:
        """The signature, then the statements."""
        lines = [self._signature()]
        for index, statement in enumerate(self.body.statements):
            code = self._expression(statement)
            shapes = tuple(node.shape for node in statement.writes)
            if statement.writes == self.body.writes and not self._returns_dict:
                return [*lines, Line(f"return {code}", shapes)]
            targets = [self._assign(node, index, statement) for node in statement.writes]
            lines.append(Line(f"{_tuple(targets)} = {code}", shapes))
        results = [self.variables[node] for node in self.body.writes]
        if self._returns_dict:
            pairs = zip(map(literal, self.graph.outputs), results, strict=True)
            return [*lines, Line(f"return {{{', '.join(map(': '.join, pairs))}}}")]
        return [*lines, Line(f"return {_tuple(results)}")]

    @property
    def _returns_dict(self) -> bool:
        return self.body.scope is self.graph.root and len(self.body.writes) > 1

    def _signature(self) -> Line:
        scope, reads = self.body.scope, self.body.reads
        written = dict(reversed([*zip(scope.inputs, scope.input_names, strict=False)]))
        for node in reads:
            name = node.scope.name if scope is self.graph.root else written[node]
            if name in ("input", "x") and "x" not in self.variables.values():
                self.variables[node], self.x_is_free_from = "x", self.last_use.get(node, 0)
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
        return Line(f"def forward({', '.join(['self', *parameters])}) -> {result}:")

    def _expression(self, statement: Statement) -> str:
        code, *others = (self.variables[node] for node in statement.reads)
        for action in statement.actions:
            layer = self._module(action.part) if action.part else ""
            code = action.template.format(
                code, *others, *map(self._module, action.lent), layer=layer
            )
        return code

    def _module(self, part: Part) -> str:
        route = part.route_from(self.part)
        return "self" + "".join(each.access for each in route) if route else self.variables[part]

    def _assign(self, node: Node, index: int, statement: Statement) -> str:
        is_one_of_several = node in self.body.writes and len(self.body.writes) > 1
        if (
            self.last_use[node] == index + 1
            and node is statement.writes[0]
            and not is_one_of_several
        ):
            name = "x" if index >= self.x_is_free_from else "out"
        else:
            whole = statement.scope.output is node
            name = self.names.new(self._name_of(statement.scope if whole else node.scope))
        self.variables[node] = name
        return name

    def _name_of(self, scope: Scope) -> str:
        if scope.kind == "input":
            return identifier(f"normalized_{scope.name}", "normalized")
        path = scope.path.removeprefix(f"{self.body.scope.path}.")
        return identifier(scope.kind if path.isdigit() else path, identifier(scope.kind, "layer"))


def _tuple(names: list[str]) -> str:
    """A long one gets brackets, inside which it can be broken."""
    text = ", ".join(names)
    return f"({text})" if len(names) > 1 and len(text) > 40 else text
