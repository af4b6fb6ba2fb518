"""The cheapest plan at given prices: a beam search through the graph, one node at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from convspec.compiler.tuning import offers
from convspec.compiler.tuning.alternatives import find_alternatives
from convspec.compiler.tuning.alternatives.alternative import Alternative
from convspec.compiler.tuning.form import PORTABLE, Form, Layout
from convspec.compiler.tuning.geometry import tensors_read
from convspec.compiler.tuning.search.cache import describe
from convspec.graph import Graph, Node
from convspec.support.arrays import Weights
from convspec.weights.derived import DerivedWeights

#: The search keeps this many states, each with the cheapest path to it.
_BEAM = 100
#: The layout of each tensor that is still needed, unless it is plain.
_State = frozenset[tuple[Node, Layout]]


class Slot(NamedTuple):
    """A node that a plan may compute: one of the graph's, or of an alternative's."""

    number: int
    node: Node
    #: The tensor that later nodes know its result as. It differs at the end of an alternative.
    gives: Node
    #: The same for nodes that do the same work, and so share their prices.
    workload: int
    #: Its alternative's, if it is in one.
    remark: str
    #: The tensors that nothing reads after it.
    last_uses: frozenset[Node]


Plan = list[tuple[Slot, Form]]
FormPrice = Callable[[int, Form], float]
ConversionPrice = Callable[[tuple[int, ...], Layout, Layout], float]


class _Path(NamedTuple):
    cost: float
    choice: tuple[Slot, Form] | None = None
    before: "_Path | None" = None


class Planner:
    """`workloads` has a node of each, and `direct` is the plan that lowers every node portably.
    `weights` includes those of the alternatives."""

    def __init__(self, graph: Graph, weights: Weights, batch: int) -> None:
        self.graph, self.batch = graph, batch
        self.weights = DerivedWeights(weights)
        self.workloads: list[Node] = []
        self.slots: list[Slot] = []
        self._workload_numbers: dict[str, int] = {}
        self._forms: dict[tuple[int, tuple[Layout, ...]], list[Form]] = {}
        #: A plan takes one route, a list of slots, from each of these. The first is as written.
        self._forks: list[list[list[Slot]]] = []
        alternatives = find_alternatives(graph, self.weights)
        absorbed = {node for each, *_ in alternatives.values() for node in each.replaced[:-1]}
        needed: set[Node] = set()
        for node in reversed(graph.live):
            if node not in absorbed:
                others = alternatives.get(node, [])
                written = others[0].replaced if others else (node,)
                routes = [Alternative(written, written, ""), *others]
                self._forks.append([self._slots_of(each, needed) for each in routes])
                needed.update(*map(tensors_read, written))
        self._forks.reverse()
        self.direct: Plan = [(slot, PORTABLE) for routes in self._forks for slot in routes[0]]

    def _slots_of(self, route: Alternative, needed_later: set[Node]) -> list[Slot]:
        slots, needed = [], set[Node]()
        for node in reversed(route.nodes):
            workload = self._workload_numbers.setdefault(describe(node), len(self.workloads))
            if workload == len(self.workloads):
                self.workloads.append(node)
            gives = route.replaced[-1] if node is route.nodes[-1] else node
            last_uses = frozenset({gives, *tensors_read(node)}) - needed - needed_later
            slots.append(Slot(len(self.slots), node, gives, workload, route.remark, last_uses))
            self.slots.append(slots[-1])
            needed.update(tensors_read(node))
        return slots[::-1]

    def forms(self, workload: int, layouts: tuple[Layout, ...]) -> list[Form]:
        key = workload, layouts
        if key not in self._forms:
            self._forms[key] = list(offers.forms(self.workloads[workload], layouts, self.batch))
        return self._forms[key]

    def cheapest(self, form_price: FormPrice, conversion_price: ConversionPrice) -> Plan:
        paths = {_State(): _Path(0)}
        for routes in self._forks:
            ends: list[tuple[_State, _Path]] = []
            for route in routes:
                reached = paths
                for slot in route:
                    reached = _best(self._extended(reached, slot, form_price, conversion_price))
                ends += reached.items()
            paths = _best(ends)
        plan, last = [], paths[_State()]
        while last.choice and last.before:
            plan.append(last.choice)
            last = last.before
        return plan[::-1]

    def _extended(
        self,
        paths: dict[_State, _Path],
        slot: Slot,
        form_price: FormPrice,
        conversion_price: ConversionPrice,
    ) -> Iterator[tuple[_State, _Path]]:
        """Each path, with each form of one more slot."""
        operands, is_output = tensors_read(slot.node), slot.gives in self.graph.outputs.values()
        priced: dict[tuple[Layout, ...], list[tuple[float, Form]]] = {}

        def price(form: Form, layouts: tuple[Layout, ...]) -> float:
            cost = form_price(slot.workload, form)
            for source, layout in zip(operands, layouts, strict=True):
                if layout != form.reads:
                    cost += conversion_price(source.shape, layout, form.reads)
            if form.writes and is_output:
                cost += conversion_price(slot.gives.shape, form.writes, None)
            return cost

        for state, path in paths.items():
            layouts = tuple(map(dict(state).get, operands))
            if layouts not in priced:
                forms = self.forms(slot.workload, layouts)
                priced[layouts] = [(price(form, layouts), form) for form in forms]
            kept = _State(entry for entry in state if entry[0] not in slot.last_uses)
            for cost, form in priced[layouts]:
                is_held = form.writes and slot.gives not in slot.last_uses
                after = kept | {(slot.gives, form.writes)} if is_held else kept
                yield after, _Path(path.cost + cost, (slot, form), path)


def _best(ends: Iterable[tuple[_State, _Path]]) -> dict[_State, _Path]:
    reached: dict[_State, _Path] = {}
    for state, path in ends:
        if state not in reached or path.cost < reached[state].cost:
            reached[state] = path
    return dict(sorted(reached.items(), key=lambda entry: entry[1].cost)[:_BEAM])


def plan_key(plan: Plan) -> tuple[tuple[int, str], ...]:
    """What tells a plan from the others, in a form that can be stored."""
    return tuple((slot.number, form.key) for slot, form in plan)
