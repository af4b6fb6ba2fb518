"""What the samples show of each tensor, channel by channel."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from convspec.compiler.quantise.layers import FusedLayer, has_channels
from convspec.compiler.quantise.samples import Arrays
from convspec.compiler.quantise.stepper import Stepper, in_parallel
from convspec.diagnostics import error
from convspec.graph import Node, ops
from convspec.graph.rebuilding import sole_reader
from convspec.support.arrays import Array
from convspec.support.progress import progress_bar

#: How many samples' extremes are remembered.
_EXTREMES = 8
#: How many positions are drawn from all the samples together: for a covariance, and otherwise.
_MANY_ROWS, _FEW_ROWS = 4096, 1024


class _Glimpse(NamedTuple):
    """One sample's tensor. `changes` is, for each axis, the mean square from a cell to the next."""

    high: Array
    low: Array
    positions: int
    rows: Array
    changes: Array


class Statistics:
    """`highs` and `lows` hold each channel's extremes in its most extreme samples, outermost
    first. `rows` is [positions drawn at random, channels]."""

    def __init__(self, node: Node) -> None:
        channels, rank = node.shape[0], len(node.shape) - 1
        self.highs = self.lows = self.rows = np.empty((0, channels), np.float32)
        self.samples = self.positions = 0
        self.changes = np.zeros((rank, channels))
        self.mean = self.variance = self.active = np.zeros(channels)
        self._drawn: list[Array] = []

    def add(self, glimpse: _Glimpse) -> None:
        self.highs = -np.sort(-np.vstack([self.highs, glimpse.high]), 0)[:_EXTREMES]
        self.lows = np.sort(np.vstack([self.lows, glimpse.low]), 0)[:_EXTREMES]
        self.samples += 1
        self.positions += glimpse.positions
        if len(glimpse.rows):
            self._drawn.append(glimpse.rows)
            self.changes += glimpse.changes

    def close(self) -> None:
        self.rows = np.concatenate(self._drawn)
        self.changes /= len(self._drawn)
        self._drawn = []
        self.mean = self.rows.mean(0, np.float64)
        self.variance = self.rows.var(0, np.float64)
        self.active = np.mean(self.rows != 0, 0)


class Observer:
    def __init__(self, stepper: Stepper, threads: int | None) -> None:
        self.stepper, self.threads = stepper, threads
        tensors = [*stepper.graph.inputs.values(), *(layer.result for layer in stepper.layers)]
        self.statistics = {node: Statistics(node) for node in tensors if has_channels(node)}
        self._cut_by = _rectified_sums(stepper)
        self._mixed = {layer.operands[0] for layer in stepper.layers if _mixes_channels(layer)}

    def watch_extremes(self, samples: Iterable[Arrays]) -> None:
        self._watch((sample, 0, 0) for sample in samples)

    def watch_closely(self, samples: Sequence[Arrays], progress: bool) -> None:
        shown = progress_bar(samples, "calibrating", "sample", progress)
        self._watch((sample, seed, 1 / len(samples)) for seed, sample in enumerate(shown))
        for each in self.statistics.values():
            each.close()

    def _watch(self, jobs: Iterable[tuple[Arrays, int, float]]) -> None:
        for glimpses in in_parallel(lambda job: self._glimpses(*job), jobs, self.threads):
            for node, glimpse in glimpses.items():
                self.statistics[node].add(glimpse)

    def _glimpses(self, sample: Arrays, seed: int, share: float) -> dict[Node, _Glimpse]:
        generator, glimpses = np.random.default_rng(seed), {}
        for node, values, _ in self.stepper.walk(sample):
            if node in self.statistics:
                rows = int(np.ceil(share * (_MANY_ROWS if node in self._mixed else _FEW_ROWS)))
                glimpses[node] = glimpse = _glimpse(values[node][0], rows, generator)
                if not np.isfinite([glimpse.high, glimpse.low]).all():
                    message = (
                        f"on a calibration sample, the float model gives NaN or infinity in "
                        f"`{node.scope.path}`"
                    )
                    raise error("bad-calibration", message)
                for term, other in self._cut_by.get(node, ()):
                    # Where the sum is cut to zero anyway, it does not matter how low a term is.
                    heeded = np.maximum(values[term][0], -values[other][0])
                    low = np.minimum(heeded.reshape(len(heeded), -1).min(1), 0)
                    glimpses[term] = glimpses[term]._replace(low=low)
        return glimpses


def _rectified_sums(stepper: Stepper) -> dict[Node, list[tuple[Node, Node]]]:
    """Each term that only a rectified sum reads, with the other term, under the later of them."""
    graph, found = stepper.graph, defaultdict(list)
    order = {layer.result: number for number, layer in enumerate(stepper.layers)}
    for layer in stepper.layers:
        if layer.kind == "linear" and layer.is_rectified:
            terms = layer.operands
            for term, other in (terms, terms[::-1]):
                if sole_reader(graph, term) and term.shape == layer.result.shape:
                    found[max(terms, key=lambda each: order.get(each, -1))].append((term, other))
    return found


def _mixes_channels(layer: FusedLayer) -> bool:
    return layer.kind == "filter" and (
        isinstance(layer.node.op, ops.ConvTranspose)
        or (layer.node.weight is not None and layer.node.weight.shape[1:2] > (1,))
    )


def _glimpse(tensor: Array, wanted: int, generator: np.random.Generator) -> _Glimpse:
    flat, sizes = tensor.reshape(len(tensor), -1), tensor.shape[1:]
    positions = flat.shape[1]
    places = np.sort(generator.choice(positions, min(wanted, positions), replace=False))
    rows = flat.take(places, 1)
    changes, stride = np.zeros((len(sizes), len(tensor))), positions
    for axis, size in enumerate(sizes):
        stride //= size
        if wanted and size > 1:
            is_last = places // stride % size == size - 1
            neighbours = flat.take(places + np.where(is_last, -stride, stride), 1)
            changes[axis] = np.square(neighbours - rows).mean(1)
    return _Glimpse(flat.max(1), flat.min(1), positions, rows.T, changes)
