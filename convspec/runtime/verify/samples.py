"""The inputs to compare on. A clip shows only on large values, an eps only on dim ones, and
weights that were rounded only where a large offset should cancel."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple

import numpy as np

from convspec.backends.numpy import Interpreter
from convspec.graph import Graph, Node
from convspec.runtime.verify.layer_trail import bends
from convspec.support.arrays import Array
from convspec.weights.initialise import random_inputs

#: Every network is tried on this many of `Sampler.varied`; those that are cheap to run, on more.
ALWAYS_TRIED = 4
_OFFSET = 1000
_MAGNITUDES = (4, 1, 0.1, 64, 0.01, 255, 16, 2, 0.03, 8, 0.3, 32)
_PATCHES = 3
#: Of the dynamic axes. With None, they are as declared.
_Sizes = Mapping[str, int] | None


class TestSample(NamedTuple):
    """`inputs` have a batch axis of 1. `where` tells a reader what they are, unless they are
    ordinary. `leeway` multiplies the limit."""

    inputs: dict[str, Array]
    where: str = ""
    leeway: float = 1


class Sampler:
    def __init__(self, reference: Interpreter, seed: int) -> None:
        self.reference = reference
        self.graph = reference.graph
        self.generator = np.random.default_rng([seed, 1])

    def ordinary(self, sizes: _Sizes = None) -> TestSample:
        """Noise of the scale that the input's `mean` and `std` describe."""
        return TestSample(random_inputs(self.graph, 1, self.generator, sizes))

    def varied(self, sizes: _Sizes = None) -> Iterator[TestSample]:
        """Samples without end, the most telling first."""
        yield self._positive(255, sizes)
        yield self._positive(0.01, sizes)
        yield self._signed(16, sizes)
        yield self._offset(sizes)
        for turn in count():
            magnitude = _MAGNITUDES[turn // 3 % len(_MAGNITUDES)]
            yield (self._patchy, self._positive, self._signed)[turn % 3](magnitude, sizes)

    def _positive(self, top: float, sizes: _Sizes) -> TestSample:
        inputs = self.ordinary(sizes).inputs
        for array in _floats(inputs):
            array[...] = top * self.generator.random(array.shape, np.float32)
        return TestSample(inputs, f"on input from 0 to {top:g}")

    def _signed(self, spread: float, sizes: _Sizes) -> TestSample:
        return TestSample(self._noise(0, spread, sizes), f"on input of about ±{spread:g}")

    def _patchy(self, spread: float, sizes: _Sizes) -> TestSample:
        """Flat regions, each channel with its own levels: pooling averages plain noise away."""
        inputs = self._noise(0, spread / 10, sizes)
        for array in _floats(inputs):
            grid = [np.arange(size) * _PATCHES // size for size in array.shape[2:]]
            levels = self.generator.standard_normal((*array.shape[:2], *[_PATCHES] * len(grid)))
            array += spread * levels[:, :, *np.ix_(*grid)]
        return TestSample(inputs, f"on patches of about ±{spread:g}")

    def _offset(self, sizes: _Sizes) -> TestSample:
        """Runtimes differ widely in how they round here, so only a gross difference counts."""
        level, spread = self._trained_level() or (_OFFSET, 1)
        return TestSample(
            self._noise(level, spread, sizes), f"on input near {level:,.4g}", leeway=3
        )

    def _trained_level(self) -> tuple[float, float] | None:
        """The level and spread of input that the first layers centre and bring to unit scale, if
        that level is a large offset. Those layers are linear, so three inputs tell."""
        probes = [self._noise(level, spread, None) for level, spread in ((0, 0), (1, 0), (0, 1))]
        batch = {name: np.concatenate([each[name] for each in probes]) for name in probes[0]}
        last = _last_linear_node(self.graph)
        value = next(value for node, value in self.reference.trace(batch) if node is last)
        zero, one, noisy = value.reshape(*value.shape[:2], -1)
        with np.errstate(all="ignore"):
            start, slope = np.median(zero, -1), np.median(one - zero, -1)
            level, spread = -np.sum(start * slope) / np.sum(slope**2), 1 / np.std(noisy - zero)
            cancels = np.linalg.norm(start + level * slope) < np.linalg.norm(start) / 10
        is_offset = cancels and max(10 * spread, 30) < abs(level) < 2**16
        return (float(level), float(spread)) if is_offset else None

    def _noise(self, level: float, spread: float, sizes: _Sizes) -> dict[str, Array]:
        inputs = self.ordinary(sizes).inputs
        for array in _floats(inputs):
            array[...] = level + spread * self.generator.standard_normal(array.shape, np.float32)
        return inputs


def _floats(inputs: Mapping[str, Array]) -> list[Array]:
    """Tokens have no magnitude."""
    return [array for array in inputs.values() if array.dtype.kind == "f"]


def _last_linear_node(graph: Graph) -> Node:
    for node in graph.live:
        if bends(node) or (node.op.family == "normalization" and not node.op.per_value):
            return node.inputs[0]
    return next(iter(graph.outputs.values()))
