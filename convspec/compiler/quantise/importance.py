"""How much noise in each channel matters, against the other channels of its tensor.

It is traced back from the outputs as if all noise were independent. That ranks a tensor's channels
well, and costs no run; harm.py measures how whole tensors compare.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from convspec.compiler.quantise.filters import as_filters
from convspec.compiler.quantise.layers import FusedLayer, channel_links
from convspec.compiler.quantise.statistics import Statistics
from convspec.graph import Graph, Node, ops
from convspec.support.arrays import Array, Weights

#: A channel that the samples never excite may still pass noise on for other inputs.
_LEAST_GAIN = 0.1
_TINY = 1e-30


def importances(
    graph: Graph,
    weights: Weights,
    layers: Sequence[FusedLayer],
    statistics: Mapping[Node, Statistics],
) -> dict[Node, Array]:
    found = {node: np.zeros(node.shape[0]) for node in statistics}
    for node in graph.outputs.values():
        if node in statistics:
            found[node] += output_weights(node, statistics[node])
    for layer in reversed(layers):
        after = found.get(layer.result, np.ones(1))
        if layer.is_rectified and layer.result in statistics:
            after = after * np.maximum(statistics[layer.result].active, _LEAST_GAIN)
        if layer.kind == "filter":
            found[layer.operands[0]] += _through_filters(layer, weights, after)
        elif layer.kind in ("copy", "linear"):
            for source, theirs, ours in channel_links(layer):
                averages = isinstance(layer.node.op, ops.Pool | ops.AdaptivePool)
                share = layer.result.size / source.size if averages else 1
                np.add.at(found[source], theirs, share * after[ours])
        else:
            for source in filter(statistics.__contains__, layer.operands):
                found[source] += _through_any(layer, source, statistics, after)
    return {node: each + _TINY + 1e-12 * each.mean() for node, each in found.items()}


def output_weights(node: Node, statistics: Statistics) -> Array:
    """What makes an output's errors comparable. A map's channels may be in different units, as a
    box's corners and its scores are; a list of scores has one unit."""
    variance = statistics.variance + 1e-6 * statistics.mean**2
    if node.size == node.shape[0]:
        variance = np.full_like(variance, variance.mean())
    weights: Array = 1 / np.maximum(variance, np.median(variance) + _TINY) / len(variance)
    return weights


def _through_filters(layer: FusedLayer, weights: Weights, after: Array) -> Array:
    filters = as_filters(layer, weights)
    outputs, inputs = filters.weight.shape[:2]
    taps = filters.weight.reshape(filters.groups, outputs // filters.groups, inputs, -1)
    power = np.einsum("goit,goit->goi", taps, taps)
    after = filters.for_each_phase(after).reshape(filters.groups, -1)
    through: Array = np.einsum("goi,go->gi", power, after).ravel()
    return through[: layer.operands[0].shape[0]]


def _through_any(
    layer: FusedLayer, source: Node, statistics: Mapping[Node, Statistics], after: Array
) -> Array | float:
    """Noise is taken to grow as the signal does."""
    if layer.result not in statistics:
        return float(after.mean())
    before, variance = statistics[source].variance, statistics[layer.result].variance
    if len(before) != len(variance):
        return float(np.sum(after * variance) / (before.sum() + _TINY))
    gain = (variance + 1e-6 * variance.mean()) / (before + 1e-6 * before.mean() + _TINY)
    if isinstance(layer.node.op, ops.Activation):
        gain = np.maximum(gain, _LEAST_GAIN * min(gain.max(), 1))
    through: Array = after * gain
    return through
