"""Choosing a route and a form for every step, over the whole graph, with the changes of layout
priced."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from convspec.backends.onnx.steps import Program, Step
from convspec.compiler.tuning import offers
from convspec.compiler.tuning.form import PORTABLE, Form, Layout
from convspec.compiler.tuning.routes.route import Route
from convspec.compiler.tuning.routes.stages import stages
from convspec.compiler.tuning.steps import operands_of
from convspec.graph import Node

#: The cheapest ways to reach this many sets of layouts are kept.
_BEAM = 100
#: The layout of each tensor that is still needed, unless it is plain.
_State = frozenset[tuple[Node, Layout]]


class Place(NamedTuple):
    """A step on a route. `kind` is the same number for steps that do the same work, and share their
    prices. `spent` holds the tensors that nothing reads after it."""

    number: int
    step: Step
    kind: int
    remark: str
    spent: frozenset[Node]


Plan = list[tuple[Place, Form]]


class Prices(NamedTuple):
    form: Callable[[int, Form], float]
    conversion: Callable[[tuple[int, ...], Layout, Layout], float]


class _Path(NamedTuple):
    cost: float
    choice: tuple[Place, Form] | None = None
    before: "_Path | None" = None


class Planner:
    """`examples` has a step of each kind, and `direct` is the plan of the portable model."""

    def __init__(self, program: Program, batch: int) -> None:
        self.batch = batch
        self.outputs = program.outputs
        self.examples: list[Step] = []
        self.places: list[Place] = []
        self._kinds: dict[str, int] = {}
        self._forms: dict[tuple[int, tuple[Layout, ...]], list[Form]] = {}
        self._stages: list[list[list[Place]]] = []
        needed: set[Node] = set()
        for routes in reversed(stages(program)):
            self._stages.append([[*self._placed(route, needed)][::-1] for route in routes])
            needed.update(node for step in routes[0].steps for node in operands_of(step))
        self._stages.reverse()
        self.direct: Plan = [(place, PORTABLE) for routes in self._stages for place in routes[0]]

    def _placed(self, route: Route, needed_later: set[Node]) -> Iterator[Place]:
        """From its last step to its first."""
        needed: set[Node] = set()
        for step in reversed(route.steps):
            kind = self._kinds.setdefault(describe(step), len(self._kinds))
            self.examples += [step] * (len(self.examples) == kind)
            spent = frozenset({step.result, *operands_of(step)}) - needed - needed_later
            self.places.append(Place(len(self.places), step, kind, route.remark, spent))
            yield self.places[-1]
            needed.update(operands_of(step))

    def forms(self, kind: int, layouts: tuple[Layout, ...]) -> list[Form]:
        if (kind, layouts) not in self._forms:
            self._forms[kind, layouts] = [*offers.forms(self.examples[kind], layouts, self.batch)]
        return self._forms[kind, layouts]

    def cheapest(self, prices: Prices) -> Plan:
        paths = {_State(): _Path(0)}
        for routes in self._stages:
            ends: list[tuple[_State, _Path]] = []
            for route in routes:
                reached = paths
                for place in route:
                    reached = _best(self._steps_from(reached, place, prices))
                ends += reached.items()
            paths = _best(iter(ends))
        plan, last = [], paths[_State()]
        while last.choice and last.before:
            plan.append(last.choice)
            last = last.before
        return plan[::-1]

    def _steps_from(
        self, paths: dict[_State, _Path], place: Place, prices: Prices
    ) -> Iterator[tuple[_State, _Path]]:
        operands, result = operands_of(place.step), place.step.result
        is_output = result in self.outputs.values()
        priced: dict[tuple[Layout, ...], list[tuple[float, Form]]] = {}

        def price(form: Form, layouts: tuple[Layout, ...]) -> float:
            cost = prices.form(place.kind, form)
            for number, (source, layout) in enumerate(zip(operands, layouts, strict=True)):
                if layout != form.layout_of(number):
                    cost += prices.conversion(source.shape, layout, form.layout_of(number))
            if form.writes and is_output:
                cost += prices.conversion(result.shape, form.writes, None)
            return cost

        for state, path in paths.items():
            layouts = tuple(map(dict(state).get, operands))
            if layouts not in priced:
                priced[layouts] = [
                    (price(form, layouts), form) for form in self.forms(place.kind, layouts)
                ]
            kept = _State(entry for entry in state if entry[0] not in place.spent)
            for cost, form in priced[layouts]:
                is_held = form.writes and result not in place.spent
                after = kept | {(result, form.writes)} if is_held else kept
                yield after, _Path(path.cost + cost, (place, form), path)


def _best(ends: Iterator[tuple[_State, _Path]]) -> dict[_State, _Path]:
    reached: dict[_State, _Path] = {}
    for state, path in ends:
        if state not in reached or path.cost < reached[state].cost:
            reached[state] = path
    return dict(sorted(reached.items(), key=lambda entry: entry[1].cost)[:_BEAM])


def describe(step: Step) -> str:
    """What a step computes, without the names of its weights."""
    fields = {key: getattr(value, "shape", value) for key, value in vars(step.node.op).items()}
    shapes = [(node.shape, node.dynamic) for node in (*step.inputs, step.node)]
    return repr((type(step.node.op).__name__, fields if step.inputs else None, shapes))
