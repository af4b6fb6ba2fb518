"""All that is learnt from the samples before any layer is chosen for int8."""

from functools import cache

from convspec.compiler.float16 import in_float16
from convspec.compiler.quantise.filters import Filters, as_filters
from convspec.compiler.quantise.grids import grids_for
from convspec.compiler.quantise.importance import importances
from convspec.compiler.quantise.layers import FusedLayer
from convspec.compiler.quantise.rounding import Rounded, round_filters, round_scaling
from convspec.compiler.quantise.statistics import Statistics
from convspec.graph import Graph, Node
from convspec.support.arrays import Weights


class Calibration:
    """No grid depends on which layers stay in float, so each layer is rounded only once."""

    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        layers: list[FusedLayer],
        statistics: dict[Node, Statistics],
    ) -> None:
        self.graph, self.weights, self.layers, self.statistics = graph, weights, layers, statistics
        self.importance = importances(graph, weights, layers, statistics)
        self.grids = grids_for(graph, layers, statistics, self.importance)
        #: Rounding these to float16 costs nothing beside int8, and keeps the file small.
        self.float_weights = in_float16(graph, weights)
        self.rounded = cache(self._rounded)

    def _rounded(self, layer: FusedLayer) -> tuple[Filters, Rounded]:
        """The filters keep their shape, but hold the integers."""
        filters, (source,) = as_filters(layer, self.weights), layer.operands
        if filters.weight[0].size == 1 and filters.is_depthwise:
            rounded = round_scaling(filters, self.grids[source])
        else:
            rounded = round_filters(filters, source, self.grids[source], self.statistics[source])
        return filters._replace(weight=rounded.weight), rounded
