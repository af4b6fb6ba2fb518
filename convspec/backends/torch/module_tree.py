"""From the tree of scopes to the tree of submodules.

A block becomes a class. Any other list becomes an `nn.Sequential` if it is a plain chain, and
otherwise only holds its layers, which the class around it calls. A layer that shares weights calls
their owner, or a function with the owner's tensors, so that no weight is registered twice.
"""

from collections import defaultdict
from typing import NamedTuple

from convspec.backends.torch.calls import Step
from convspec.backends.torch.parts import Action, Body, Part, Statement
from convspec.backends.torch.steps import steps_of
from convspec.backends.torch.text import identifier
from convspec.backends.torch.wiring import Wiring
from convspec.graph import Graph, Node, Scope

#: A list nested deeper becomes a class too, to keep lines short and within Python's limits.
_DEEPEST_LIST = 4


class Placed(NamedTuple):
    """A scope's parts and statements. `links` are the modules that do the same in a chain."""

    parts: list[Part]
    statements: list[Statement]
    links: list[Part] | None = None


class ModuleTree:
    """`classes` has each block's copy after those inside it, and the network last."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.wiring = Wiring(graph)
        self.classes: list[Part] = []
        #: The part that holds each node's weights.
        self.holders: dict[Node, Part] = {}
        self._callable: dict[Scope, Statement] = {}
        self._stages = _stages(graph)
        inputs = [node.scope for node in graph.inputs.values()]
        inside = [*map(self._layer, inputs), *map(self._place, graph.root.children)]
        reads, writes = tuple(graph.inputs.values()), tuple(graph.outputs.values())
        chain = list(graph.inputs) == ["input"] and _is_chain(inside, reads, writes)
        self.network = self._class(graph.root, inside, reads, writes, chain)

    def _place(self, scope: Scope, depth: int = 0) -> Placed:
        """`depth` counts the lists between this scope and the class around it."""
        if scope.nodes:
            return self._layer(scope)
        reads, writes = self.wiring.reads(scope), self.wiring.writes(scope)
        twin = self._callable.get(scope.shares) if scope.shares else None
        if twin and self.wiring.computation(twin.scope) == self.wiring.computation(scope):
            self._callable[scope] = Statement(scope, twin.actions, reads, writes)
            return Placed([], [self._callable[scope]])
        is_class = bool(scope.is_block and writes) or depth >= _DEEPEST_LIST
        is_stage = scope.is_block and scope.kind in self._stages and depth < _DEEPEST_LIST
        depth = 0 if is_class and not is_stage else depth + 1
        inside = [self._place(child, depth) for child in scope.children]
        chain = _is_chain(inside, reads, writes)
        statements = [each for placed in inside for each in placed.statements]
        if not statements and not any(placed.parts for placed in inside):
            return Placed([], [])
        if is_class and not (chain and is_stage):
            part = self._class(scope, inside, reads, writes, chain)
        else:
            part = _holder(scope, inside, chain, is_class=False)
        if not writes or not (chain or part.body):
            return Placed([part] if part.children else [], statements)
        lent = part.body.borrows if part.body else ()
        part.shape = writes[0].shape
        arguments = ", ".join(f"{{{index}}}" for index in range(len(reads) + len(lent)))
        action = Action(f"{{layer}}({arguments})", part, lent)
        self._callable[scope] = Statement(scope, (action,), reads, writes)
        return Placed([part], [self._callable[scope]], None if lent else [part])

    def _class(
        self,
        scope: Scope,
        inside: list[Placed],
        reads: tuple[Node, ...],
        writes: tuple[Node, ...],
        chain: bool,
    ) -> Part:
        part = _holder(scope, inside, chain, is_class=True)
        if chain and not part.numbered:
            part = _holder(scope, inside, chain=False, is_class=True)
        statements = [each for placed in inside for each in placed.statements]
        actions = (action for each in statements for action in each.actions)
        used = (each for action in actions for each in (action.part, *action.lent) if each)
        borrows = [each for each in used if not part.numbered and not each.route_from(part)]
        part.body = Body(scope, statements, reads, writes, tuple(dict.fromkeys(borrows)))
        self.classes.append(part)
        return part

    def _layer(self, scope: Scope) -> Placed:
        parts: list[Part] = []
        actions: list[Action] = []
        links: list[Part | None] = []
        for node in scope.nodes:
            steps, lender = self._steps(node)
            for step in steps:
                part = self._part(node, step, lender) if step.module else None
                if part and step is steps[-1]:
                    part.shape = node.shape
                links.append(part)
                if part and (not step.function or part.is_named):
                    parts.append(part)
                    actions.append(Action(step.call, part))
                elif step.function:
                    borrows = "{layer}" in step.function
                    actions.append(Action(step.function, lender if borrows else None))
        if not (writes := self.wiring.writes(scope)):
            return Placed([each for each in parts if each.has_weights], [])
        first = scope.nodes[0]
        statement = Statement(scope, tuple(actions), first.inputs or (first,), writes)
        return Placed(parts, [statement], list(filter(None, links)) if all(links) else None)

    def _steps(self, node: Node) -> tuple[list[Step], Part | None]:
        """A node's steps, and the part whose weights they borrow."""
        steps, owner = steps_of(node), self.wiring.owner(node)
        if owner is None or owner is node:
            return steps, None
        lender, main = self.holders[owner], next(each for each in steps if each.main)
        if main.module and lender.call and main.module.text() == lender.call.text():
            again = Step("", function=main.call)
            return [again if each is main else each for each in steps], lender
        return steps_of(node, tied=True), lender

    def _part(self, node: Node, step: Step, lender: Part | None) -> Part:
        scope = node.scope
        part = Part(scope.name, step.name, step.module)
        if scope.kind == "input" or not step.main or node is not scope.nodes[0]:
            if part.is_named and (scope.kind != "input" or len(self.graph.inputs) > 1):
                part.hint = f"{identifier(scope.name, 'layer')}_{step.name}"
            part.name = ""
        elif node.op.parameters and not lender:
            learned = [each for each in node.op.parameters if each.learned]
            part.has_weights = True
            part.frozen = bool(learned) and self.wiring.trained.isdisjoint(learned)
            self.holders[node] = part
        return part


def _holder(scope: Scope, inside: list[Placed], chain: bool, is_class: bool) -> Part:
    part = Part(scope.name, identifier(scope.kind, "block"))
    children = [
        each for placed in inside for each in (placed.links or [] if chain else placed.parts)
    ]
    part.adopt(children, chain, is_class)
    return part


def _is_chain(inside: list[Placed], reads: tuple[Node, ...], writes: tuple[Node, ...]) -> bool:
    """Whether each layer is a module that reads the one before it, and nothing else."""
    present = [each for each in inside if each.parts or each.statements]
    for placed in present:
        if not placed.links or len(reads) != 1 or placed.statements[0].reads != reads:
            return False
        reads = placed.statements[0].writes
    return bool(present) and len(writes) == 1 and reads == writes


def _stages(graph: Graph) -> set[str]:
    """Blocks that only line other blocks up, to a depth that varies. A class for each depth would
    say less than the list itself."""
    depths: dict[str, set[int]] = defaultdict(set)
    repeating, with_layers = set(), set()
    for scope in graph.root.walk():
        if scope.is_block:
            depths[scope.kind].add(len(scope.children))
            if len({each.span for each in scope.children}) < len(scope.children):
                repeating.add(scope.kind)
            if not all(each.is_block for each in scope.children):
                with_layers.add(scope.kind)
    return {kind for kind in repeating - with_layers if len(depths[kind]) > 1}
