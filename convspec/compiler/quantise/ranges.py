"""The range that each channel is given, which must also hold the inputs that nobody has seen."""

from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np

from convspec.compiler.quantise.layers import function_of
from convspec.compiler.quantise.statistics import Statistics
from convspec.graph import Graph, Node
from convspec.support.arrays import Array

#: The highest code.
TOP = 255
#: The values that an activation can give.
_GIVES = {
    "relu": (0, inf),
    "relu6": (0, 6),
    "sigmoid": (0, 1),
    "hard_sigmoid": (0, 1),
    "tanh": (-1, 1),
    "silu": (-0.2785, inf),
    "hard_swish": (-0.375, inf),
    "gelu": (-0.17, inf),
}
#: Outside these, an activation's result hardly changes.
_HEEDS = {
    "relu": (0, inf),
    "relu6": (0, 6),
    "sigmoid": (-12, 12),
    "hard_sigmoid": (-3, 3),
    "tanh": (-5, 5),
    "silu": (-7, inf),
    "hard_swish": (-3, inf),
    "gelu": (-4, inf),
    "mish": (-8, inf),
}
#: A channel's range is a multiple of the mean of this many samples' extremes.
_TYPICAL = 4
#: So many samples are passed over, where they are beyond this multiple of the next one's extremes.
_MOST_OUTLIERS, _OUTLYING = 2, 2.5
_MARGINS = (0.6, 0.7, 0.8, 0.9, 1, 1.15, 1.3, 1.5, 1.75, 2, 2.5)
#: By how much the noise of rounding may grow, in order to widen the channels that add least to it.
_EVENNESS = (0.03, 0.1, 0.3, 1, 3)
#: A peak that is cut covers several cells, and its error does not average out as rounding does.
_CLIPPING_WEIGHT = 4


class Bounds(NamedTuple):
    """For each channel. It always holds zero."""

    low: Array
    high: Array

    def steps(self, zero: int) -> Array:
        """The least step of each channel, if that code stands for zero."""
        return np.maximum(self.high / max(TOP - zero, 1), -self.low / max(zero, 1))

    def best_zero(self, importance: Array) -> int:
        if not self.low.any():
            return 0
        zeros = np.arange(1, TOP, 3)[:, None]
        steps = np.maximum(self.high / (TOP - zeros), -self.low / zeros)
        return int(zeros[np.argmin(steps**2 @ importance), 0])


def range_of(graph: Graph, node: Node, statistics: Statistics, importance: Array) -> Bounds:
    """A few samples leave most channels short of what they can reach. So each way of setting the
    range is tried on each channel's most extreme samples, as if each had not been seen."""
    least, most = _limits(graph, node)
    lows, highs = np.clip(statistics.lows, least, 0.0), np.clip(statistics.highs, 0.0, most)
    lows, highs = _without_outliers(Bounds(lows, highs), importance)
    zero = Bounds(lows[0], highs[0]).best_zero(importance)
    rows = np.sort(np.clip(statistics.rows, lows[0], highs[0]), 0)
    # All in steps: what each of the most extreme samples, and rows, needs in order not to be cut.
    peaks = _largest(Bounds(lows, highs), zero)
    tail = _largest(Bounds(rows[: len(lows)], rows[-len(lows) :]), zero)
    typical = peaks[:_TYPICAL].mean(0)
    without = typical + np.minimum(peaks[_TYPICAL] - peaks, 0) / _TYPICAL
    reach = np.where(highs[0] * zero >= -lows[0] * (TOP - zero), TOP - zero, zero)
    slack = np.minimum(np.mean(importance * typical**2) / importance, typical.max() ** 2)

    def widened(base: Array, margin: float, evenness: float) -> Array:
        steps: Array = margin * np.sqrt(base**2 + evenness * slack)
        return steps

    def expected_error(choice: tuple[float, float]) -> float:
        steps = widened(typical, *choice)
        of_peaks = np.square(np.maximum(peaks - widened(without, *choice), 0)).sum(0)
        of_rows = np.square(np.maximum(tail - steps, 0)).sum(0)
        cut = _CLIPPING_WEIGHT * of_peaks / statistics.positions + of_rows / len(rows)
        return float(importance @ (cut * reach**2 + statistics.active * steps**2 / 12))

    steps = widened(typical, *min(product(_MARGINS, _EVENNESS), key=expected_error))
    extra = np.maximum(steps - peaks[0], 0)
    low = np.maximum(lows[0] - extra * zero, -steps * zero)
    high = np.minimum(highs[0] + extra * (TOP - zero), steps * (TOP - zero))
    return Bounds(np.maximum(low, least), np.minimum(high, most))


def range_of_pixels(statistics: Statistics) -> Bounds | None:
    """From black to white, if the values are those of 8-bit pictures. Each then has a code."""
    values = np.vstack([statistics.rows, statistics.lows, statistics.highs])
    for white in (1, TOP):
        codes = values * (TOP / white)
        is_whole = np.abs(codes - np.rint(codes)).max() < 1e-3
        if is_whole and codes.min() >= 0 and 1 < np.rint(codes.max()) <= TOP:
            return Bounds(np.zeros(values.shape[1]), np.full(values.shape[1], float(white)))
    return None


def _without_outliers(extremes: Bounds, importance: Array) -> Bounds:
    """A damaged sample or two must not cost all the others their precision. A rare feature is far
    beyond its channel's other samples too, but not beyond those of every channel."""
    usual = np.maximum(extremes.high, -extremes.low)[_MOST_OUTLIERS] * np.sqrt(importance)
    limit = _OUTLYING * (usual.max() or inf) / np.sqrt(importance)
    low, high = (np.where(np.abs(each) > limit, each[_MOST_OUTLIERS], each) for each in extremes)
    return Bounds(np.sort(low, 0), -np.sort(-high, 0))


def _largest(extremes: Bounds, zero: int) -> Array:
    both = np.vstack([extremes.high / max(TOP - zero, 1), -extremes.low / max(zero, 1)])
    return -np.sort(-both.astype(float), 0)[: len(extremes.high)]


def _limits(graph: Graph, node: Node) -> tuple[float, float]:
    """Nothing outside these needs a code."""
    least, most = _GIVES.get(function_of(node), (-inf, inf))
    if node not in graph.outputs.values():
        heeded = [_HEEDS.get(function_of(each), (-inf, inf)) for each in graph.readers[node]]
        least = max(least, min((low for low, _ in heeded), default=-inf))
        most = min(most, max((high for _, high in heeded), default=inf))
    return least, most
