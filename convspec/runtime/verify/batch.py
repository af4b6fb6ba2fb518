"""One batch of samples, run through the reference, with the limits that a model is held to."""

from collections.abc import Collection, Sequence

import numpy as np

from convspec.backends.numpy import Interpreter
from convspec.graph import Node
from convspec.runtime.verify.gaps import gaps, largest
from convspec.runtime.verify.pairing import Pair
from convspec.runtime.verify.rounding import MARGIN, NoisyInterpreter
from convspec.runtime.verify.samples import TestSample
from convspec.support.arrays import Array

#: Of the noise in each run. One run may happen to leave a small output alone, and it takes stronger
#: noise to find the few large values that rounding tips across a steep function.
_STRENGTHS = (1, 5, 5)


class Batch:
    """`expected` has the outputs and the `watched` nodes, and `outputs` has the first by name."""

    def __init__(
        self, pair: Pair, samples: Sequence[TestSample], watched: Collection[Node], tolerance: float
    ) -> None:
        self.pair = pair
        self.samples = samples
        self.inputs = pair.stacked(samples)
        self._watched = {*watched, *pair.graph.outputs.values()}
        self._tolerances = tolerance * np.array([each.leeway for each in samples])
        self._noise: list[dict[Node, Array]] = []
        self.expected = self._values(pair.reference)
        self.outputs = {name: self.expected[node] for name, node in pair.graph.outputs.items()}

    def limits(self, node: Node) -> Array:
        """Each sample's limit: its share of the largest value, or what rounding was seen to do."""
        limits: Array = self._tolerances * largest(self.expected[node])
        for noise in self._noise:
            limits = np.maximum(limits, MARGIN * noise[node])
        return limits

    def allow_for_rounding(self) -> bool:
        """Measure rounding once more, if that can still help. It takes a run, so it waits until a
        difference needs explaining."""
        if (run := len(self._noise)) == len(_STRENGTHS):
            return False
        values = self._values(self.noisy(run)).items()
        self._noise.append({node: self._moved(node, y) / _STRENGTHS[run] for node, y in values})
        return True

    def first_outside(self, node: Node, found: Array) -> int | None:
        """The first sample whose difference is more than its limit."""
        while (outside := found > self.limits(node)).any():
            if not self.allow_for_rounding():
                return int(outside.argmax())
        return None

    def noisy(self, run: int = 0) -> Interpreter:
        weights, precision = self.pair.reference.weights, self.pair.model.precision
        return NoisyInterpreter(self.pair.graph, weights, precision, run, _STRENGTHS[run])

    def _moved(self, node: Node, value: Array) -> Array:
        """Runtimes differ in how far an overflow spreads, so an extreme input that causes one
        proves nothing."""
        overflows = ~np.isfinite(value).all(tuple(range(1, value.ndim)))
        is_extreme = np.array([bool(each.where) for each in self.samples])
        return np.where(overflows & is_extreme, np.inf, gaps(value, self.expected[node]))

    def _values(self, interpreter: Interpreter) -> dict[Node, Array]:
        trace = interpreter.trace(self.inputs)
        return {node: value for node, value in trace if node in self._watched}
