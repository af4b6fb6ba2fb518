"""All that is learnt from the samples before any layer is chosen for int8."""

from functools import cache

import numpy as np

from convspec.compiler.float16 import in_float16
from convspec.compiler.quantise.filters import Filters, as_filters
from convspec.compiler.quantise.grids import Grid, grids_for
from convspec.compiler.quantise.importance import importances
from convspec.compiler.quantise.layers import FusedLayer, layers_of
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


class Uncalibrated(Calibration):
    """Made-up numbers of the right shapes, for a model that is only timed."""

    def __init__(self, graph: Graph, weights: Weights) -> None:
        self.graph, self.weights, self.float_weights = graph, weights, weights
        self.layers = layers_of(graph)
        self.grids = {node: Grid(1, 0, np.ones(node.shape[0])) for node in graph.live}
        self.rounded = cache(self._rounded)

    def _rounded(self, layer: FusedLayer) -> tuple[Filters, Rounded]:
        filters = as_filters(layer, self.weights)
        weight, ones = np.ones(filters.weight.shape, np.int8), np.ones(len(filters.weight))
        return filters._replace(weight=weight), Rounded(weight, ones.astype(np.int32), ones, ones)
