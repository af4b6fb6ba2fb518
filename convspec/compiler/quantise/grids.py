"""The 256 values that each channel of each tensor can take.

Runtimes take one scale for a whole tensor. So the tensor holds x / factor, with a factor for each
channel that the weights on either side take up. That gives every channel its own step at no cost.
Channels that are added to each other must share a factor, and tensors that are copies of each
other must share a scale and a zero too.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from math import inf
from typing import NamedTuple

import numpy as np

from convspec.compiler.quantise.layers import FusedLayer, channel_links
from convspec.compiler.quantise.ranges import TOP, Bounds, range_of, range_of_pixels
from convspec.compiler.quantise.statistics import Statistics
from convspec.graph import Graph, Node
from convspec.support.arrays import Array, per_channel

#: Of settling factors and scales against each other.
_ROUNDS = 4
#: A gate pays in its own precision for making its product's steps this much finer.
_MOST_GAIN = 6
#: For a tensor that was zero in every sample.
_LEAST_STEP = 1e-12


class Grid(NamedTuple):
    """x = (code - zero) * scale * factor"""

    scale: float
    zero: int
    factors: Array

    @property
    def steps(self) -> Array:
        return self.scale * self.factors

    def rounded(self, x: Array) -> Array:
        """The nearest values on the grid. Channels are the second axis."""
        steps = per_channel(self.steps.astype(np.float32), x.ndim)
        rounded: Array = np.clip(np.rint(x / steps), -self.zero, TOP - self.zero) * steps
        return rounded


class _Family(NamedTuple):
    """Tensors that share a scale and a zero, with all their channels in one row. `ties` says which
    factor each channel has; factor 0 is always 1."""

    nodes: list[Node]
    ties: Array
    range: Bounds
    importance: Array
    ceilings: Array


def grids_for(
    graph: Graph,
    layers: Sequence[FusedLayer],
    statistics: Mapping[Node, Statistics],
    importance: Mapping[Node, Array],
) -> dict[Node, Grid]:
    """A grid for every tensor that a layer with an int8 form reads or gives."""
    layers = [layer for layer in layers if layer.kind != "float"]
    excites = {layer.result: layer.operands for layer in layers if layer.kind == "excite"}
    pixels = {
        node: found
        for node in graph.inputs.values()
        if node in statistics and (found := range_of_pixels(statistics[node]))
    }

    @cache
    def range_for(node: Node) -> Bounds:
        own = pixels.get(node) or range_of(graph, node, statistics[node], importance[node])
        if node not in excites:
            return own
        source, gate = map(range_for, excites[node])
        share = gate.high / _MOST_GAIN
        return Bounds(
            np.minimum(own.low, source.low * share), np.maximum(own.high, source.high * share)
        )

    ties = _tied_channels(layers, pixels)
    ceilings = {layer.result: layer.ceiling for layer in layers}
    signed = {node: bool((statistics[node].lows < 0).any()) for node in ties}
    families = []
    for nodes, sources in _copies(layers, signed):
        families.append(
            _Family(
                nodes,
                np.concatenate([ties[node] for node in sources]),
                Bounds(*map(np.concatenate, zip(*map(range_for, sources), strict=True))),
                np.concatenate([importance[node] for node in sources]),
                np.concatenate([np.full(n.shape[0], ceilings.get(n, inf)) for n in sources]),
            )
        )
    factors = _factors(families, 1 + sum(map(len, ties.values())))
    grids: dict[Node, Grid] = {}
    for family in families:
        scale, zero = _fit(family.range, factors[family.ties], family.ceilings)
        grids |= {node: Grid(scale, zero, factors[ties[node]]) for node in family.nodes}
    for result, (source, gate) in excites.items():
        turning = grids[result].factors / grids[source].factors
        grids[gate] = Grid(*_fit(range_for(gate), turning, inf), turning)
    return grids


def _tied_channels(layers: Sequence[FusedLayer], plain: Iterable[Node]) -> dict[Node, Array]:
    channels: dict[Node, Array] = {}
    count = 1
    for node in dict.fromkeys(n for layer in layers for n in (*layer.operands, layer.result)):
        channels[node] = np.arange(count, count := count + node.shape[0])
    gates = [layer.operands[1] for layer in layers if layer.kind == "product"]
    pairs = [(channels[each], 0 * channels[each]) for each in (*plain, *gates) if each in channels]
    for layer in layers:
        if layer.kind not in ("filter", "excite"):
            pairs += [
                (channels[source][theirs], channels[layer.result][ours])
                for source, theirs, ours in channel_links(layer)
            ]
    labels = _components(count, pairs)
    return {node: labels[each] for node, each in channels.items()}


def _copies(
    layers: Sequence[FusedLayer], signed: dict[Node, bool]
) -> list[tuple[list[Node], list[Node]]]:
    """Each family of tensors, and those of it that are not copies."""
    numbers = {node: number for number, node in enumerate(signed)}
    pairs, copies = [], set()
    for layer in layers:
        # To share a zero with a signed operand of a concat, the others would give up a bit.
        if layer.kind == "copy" and len({signed[each] for each in layer.operands}) == 1:
            copies.add(layer.result)
            signed[layer.result] = signed[layer.operands[0]]
            pairs += [([numbers[each]], [numbers[layer.result]]) for each in layer.operands]
    families = defaultdict(list)
    for node, label in zip(signed, _components(len(signed), pairs), strict=True):
        families[label].append(node)
    return [(each, [node for node in each if node not in copies]) for each in families.values()]


def _components(count: int, pairs: Sequence[tuple[Sequence[int] | Array, ...]]) -> Array:
    """For each of the numbers below `count`, the lowest that the pairs link it to."""
    labels = np.arange(count)
    if not pairs:
        return labels
    left, right = map(np.concatenate, zip(*pairs, strict=True))
    while (labels[left] != labels[right]).any():
        ends = labels[left], labels[right]
        np.minimum.at(labels, np.maximum(*ends), np.minimum(*ends))
        while (labels != labels[labels]).any():
            labels = labels[labels]
    return labels


def _factors(families: Sequence[_Family], count: int) -> Array:
    """Each factor is the least that holds all its channels, and each scale then moves to where its
    family's steps are, on the whole, those that it needs."""
    needs = [
        np.maximum(each.range.steps(each.range.best_zero(each.importance)), _LEAST_STEP)
        for each in families
    ]
    factors = np.ones(count)
    for _ in range(_ROUNDS):
        least, most = np.zeros(count), np.full(count, inf)
        for family, need in zip(families, needs, strict=True):
            weight, own = family.importance, factors[family.ties]
            scale = np.sqrt((weight @ need**2) / (weight @ own**2))
            scale = np.max(need, where=family.ties == 0, initial=scale)
            np.maximum.at(least, family.ties, need / scale)
            np.minimum.at(most, family.ties, family.ceilings / TOP / scale)
        factors = np.minimum(least, most)
        factors[0] = 1
    return factors


def _fit(wanted: Bounds, factors: Array, ceilings: Array | float) -> tuple[float, int]:
    low, high = float(np.min(wanted.low / factors)), float(np.max(wanted.high / factors))
    width = max(high - low, _LEAST_STEP / factors.max())
    zero = min(max(round(-TOP * low / width), 1), TOP - 1) if low < 0 else 0
    scale = max(high / (TOP - zero), -low / max(zero, 1), width / TOP)
    # Saturation is all that performs a ReLU6, so the top code must not stand for more than 6.
    return float(np.float32(min(scale, np.min(ceilings / TOP / factors)))), zero
