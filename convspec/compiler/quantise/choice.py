"""Which layers to run in int8: those that save the most time for the harm that they do."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeAlias

from convspec.compiler.quantise.closure import best_closure
from convspec.compiler.quantise.costs import Costs
from convspec.compiler.quantise.harm import Harm
from convspec.compiler.quantise.layers import FusedLayer
from convspec.graph import Graph, Node, ops

#: The layers that run in int8.
Int8Plan: TypeAlias = frozenset[FusedLayer]
#: Of the interval of prices, which spans 24 orders of magnitude.
_HALVINGS = 14


class Chooser:
    def __init__(self, graph: Graph, layers: Sequence[FusedLayer]) -> None:
        #: The layers that give or read each tensor. It is converted unless they are all alike.
        self._users: dict[Node, list[FusedLayer]] = defaultdict(list)
        #: The layers that round each tensor if they run in int8, be it through copies.
        self._rounders: dict[Node, list[FusedLayer]] = defaultdict(list)
        self._always_float = {*graph.inputs.values(), *graph.outputs.values()}
        for layer in reversed(layers):
            if layer.kind == "float":
                self._always_float |= {layer.result, *layer.operands}
                continue
            onward = self._rounders[layer.result] if layer.kind == "copy" else []
            for source in layer.operands:
                self._users[source].append(layer)
                self._rounders[source] = [*dict.fromkeys([*self._rounders[source], layer, *onward])]
            self._users[layer.result].append(layer)
            if not isinstance(layer.node.op, ops.Linear):
                self._rounders[layer.result].append(layer)

    def fastest(self, costs: Costs, harm: Harm | None = None, price: float = 0) -> Int8Plan:
        """The plan with the least seconds + price * harm."""
        gains: dict[Hashable, float] = dict(costs.savings.items())
        needs: list[tuple[Hashable, Hashable]] = []
        for node, users in self._users.items():
            conversion = costs.of_converting(node.size)
            gains["some in int8", node] = -conversion
            needs += [(layer, ("some in int8", node)) for layer in users]
            if node not in self._always_float:
                gains["all in int8", node] = conversion
                needs += [(("all in int8", node), layer) for layer in users]
        if harm:
            for layer, amount in harm.of_weights.items():
                gains[layer] -= price * amount
            for node, amount in harm.of_tensor.items():
                gains["rounded", node] = -price * amount
                needs += [(layer, ("rounded", node)) for layer in self._rounders[node]]
        return frozenset(
            each for each in best_closure(gains, needs) if isinstance(each, FusedLayer)
        )

    def fastest_within(self, costs: Costs, harm: Harm, limit: float) -> Int8Plan:
        """A higher price on harm never puts a layer back into int8, so it is found by halving."""
        low, high = -12.0, 12.0
        best: Int8Plan = frozenset()
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            plan = self.fastest(costs, harm, 10**middle)
            if self.harm_of(plan, harm) < limit:
                best, high = plan, middle
            else:
                low = middle
        return best

    def harm_of(self, plan: Int8Plan, harm: Harm) -> float:
        tensors = harm.of_tensor.items()
        return sum(amount for layer, amount in harm.of_weights.items() if layer in plan) + sum(
            amount for node, amount in tensors if not plan.isdisjoint(self._rounders[node])
        )
