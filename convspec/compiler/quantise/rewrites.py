"""For `--target cpu`: rewrites that save multiplications, kept where they save time.

They make new tensors, so they are chosen before the calibration. No kernel's time depends on the
numbers, so made-up ones do for timing.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convspec.compiler.options import Options
from convspec.compiler.quantise.calibration import Uncalibrated
from convspec.compiler.quantise.layers import FusedLayer, layers_of
from convspec.compiler.quantise.lowering import lower_plan
from convspec.compiler.quantise.winograd import by_winograd
from convspec.compiler.tuning.alternatives.merge_upsampling import merge_upsampling
from convspec.compiler.tuning.search.cache import Cache, structure
from convspec.compiler.tuning.search.racing import Racetrack, Trial
from convspec.graph import Graph, Node, Scope
from convspec.graph.rebuilding import substitute
from convspec.runtime.profiling import timings
from convspec.support.arrays import Weights
from convspec.weights.derived import DerivedWeights
from convspec.weights.initialise import random_inputs

#: Winograd's sums round, so it is used only if it saves this share of the whole time.
_WORTH_THE_NOISE = 0.08
#: It cannot save that unless its layers do this share of the multiplications.
_LEAST_WINOGRAD_MACS = 0.3


class Rewritten(NamedTuple):
    """`layers` has the paths that were rewritten, by the rewrite's name."""

    graph: Graph
    weights: Weights
    layers: dict[str, Sequence[str]]


class _Rewrite(NamedTuple):
    """`new` gives the same tensor as the last of `old`. `path` is the convolution's."""

    old: Sequence[Node]
    new: Node
    path: str


def faster_graphs(graph: Graph, weights: Weights, options: Options) -> list[Rewritten]:
    """The fastest first. The last is as accurate as the graph that was given."""
    derived = DerivedWeights(weights)
    merges = _paying(graph, derived, [*_merges(graph, derived)], 0, options)
    merged = _applied(Rewritten(graph, derived, {}), merges, "merged with the upsampling before")
    found = _paying(
        merged.graph, derived, _winograd(merged.graph, derived), _WORTH_THE_NOISE, options
    )
    return [_applied(merged, found, "by Winograd's algorithm"), merged] if found else [merged]


def _merges(graph: Graph, weights: DerivedWeights) -> Iterator[_Rewrite]:
    for node in graph.live:
        for each in merge_upsampling(graph, node, weights, in_int8=True):
            yield _Rewrite(each.replaced, each.nodes[-1], node.scope.path)


def _winograd(graph: Graph, weights: DerivedWeights) -> list[_Rewrite]:
    found = [
        _Rewrite(layer.nodes, new, layer.name)
        for layer in layers_of(graph)
        if (new := by_winograd(layer, weights))
    ]
    macs = sum(node.macs for each in found for node in each.old)
    return found if macs >= _LEAST_WINOGRAD_MACS * graph.macs else []


def _applied(start: Rewritten, rewrites: Sequence[_Rewrite], name: str) -> Rewritten:
    if not rewrites:
        return start
    graph = substitute(start.graph, {each.old[-1]: each.new for each in rewrites})
    return Rewritten(graph, start.weights, start.layers | {name: [each.path for each in rewrites]})


def _paying(
    graph: Graph, weights: Weights, rewrites: list[_Rewrite], least: float, options: Options
) -> list[_Rewrite]:
    """Those that save time, if together they save that share of it."""
    if not rewrites:
        return []
    subject = structure(graph), least, len(rewrites), options.batch, options.opset, options.threads
    cache = Cache("int8 rewrites", *subject)
    if (numbers := cache.read()) is None:
        after = _applied(Rewritten(graph, weights, {}), rewrites, "").graph
        saved = _saved_shares(graph, after, weights, options)
        gains = [sum(saved[scope] for scope in {n.scope for n in each.old}) for each in rewrites]
        numbers = [number for number, gain in enumerate(gains) if gain > 0]
        if sum(gains[number] for number in numbers) < least:
            numbers = []
        cache.write(numbers)
    return [rewrites[number] for number in numbers]


def _saved_shares(
    before: Graph, after: Graph, weights: Weights, options: Options
) -> dict[Scope | None, float]:
    """What each layer saves, as a share of the whole time before. Conversions have no layer."""
    feeds = random_inputs(before, options.batch or 1, np.random.default_rng(0))
    track = Racetrack(feeds, options.threads)

    def trial(graph: Graph) -> Trial:
        stand_in = Uncalibrated(graph, weights)
        plan = {layer for layer in stand_in.layers if layer.kind != "float"}
        return track.trial(*lower_plan(stand_in, plan, options.opset, options.batch, plan))

    trials = [trial(before), trial(after)]
    # The machine's speed may have drifted from one profile to the other.
    old, new = timings([each.engine for each in trials], feeds, 0.6)
    saved: dict[Scope | None, float] = defaultdict(float)
    for each, whole in zip(trials, (1, -new / old), strict=True):
        for layer, seconds in each.by_cause.items():
            scope = layer.node.scope if isinstance(layer, FusedLayer) else None
            saved[scope] += whole * seconds / each.seconds
    return saved
