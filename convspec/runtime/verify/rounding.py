"""How far rounding alone can move a result, found by running the reference with rounding's noise.

No fixed limit is fair to every input. A norm magnifies the rounding of nearly equal values, and a
sigmoid near 0 is computed to about 1e-7, however small its result.
"""

from typing import Any

import numpy as np

from convspec.backends.numpy import Interpreter
from convspec.graph import Graph, Node, ops
from convspec.runtime.verify.model_file import NumberFormat
from convspec.support.arrays import Array, Weights

#: A difference of up to this many times the noise's effect is taken for rounding.
MARGIN = 10
_FLOAT32_STEP, _FLOAT16_STEP = 2.0**-23, 2.0**-12
_LARGEST_FLOAT16 = 65504
#: Runtimes compute these to within a step of 1, and the gated ones to within a step of the input.
_BOUNDED = ("sigmoid", "tanh", "hard_sigmoid", "elu", "selu", "softplus", "log_softmax")
_GATED = ("silu", "gelu", "gelu_tanh", "mish", "hard_swish")


class NoisyInterpreter(Interpreter):
    """Each run has new noise. Weights that a model holds in float16 are disturbed once."""

    def __init__(
        self, graph: Graph, weights: Weights, precision: NumberFormat, seed: int, strength: float
    ) -> None:
        self.generator = np.random.default_rng([seed, 2])
        self.strength = strength
        self.step = _FLOAT16_STEP if precision == "float16" else _FLOAT32_STEP
        if precision != "float32":
            weights = self._disturbed(graph, weights)
        super().__init__(graph, weights, np.float32)

    @np.errstate(all="ignore")
    def compute(self, op: ops.Op, x: Array, *others: Array) -> Any:
        if op.family == "normalization":
            # Folded into a scale and a shift, a norm rounds at the size of its input.
            x = x + self._noise(x)
        if isinstance(op, ops.GroupNorm):
            groups = x.reshape(len(x), op.groups, -1)
            drift = _drift_of_a_sum(groups, groups.shape[2]) * groups.mean(2, keepdims=True)
            x = (groups + self._noise(drift, _FLOAT32_STEP)).reshape(x.shape)
        y = super().compute(op, x, *others)
        noise = self._noise(np.abs(y) + self._floor(op, x, y))
        if op.family == "pooling" or isinstance(op, ops.Reduce):
            noise += self._noise(y * _drift_of_a_sum(x, x.size / y.size), _FLOAT32_STEP)
        y = np.where(np.isfinite(y), y + noise, y)
        if self.step == _FLOAT16_STEP:
            y = np.where(np.abs(y) > _LARGEST_FLOAT16, np.nan, y)
        return y

    def _floor(self, op: ops.Op, x: Array, y: Array) -> Any:
        """The size at which an op rounds, however small its result."""
        match op:
            case ops.Activation() if op.function in _BOUNDED:
                return 1
            case ops.Activation() if op.function in _GATED:
                return np.abs(x)
            case ops.Conv() | ops.Linear() | ops.ConvTranspose():
                # Terms may cancel, but they are rounded first.
                kernel = self.tensor(op.weight)
                norms = np.sqrt(np.square(kernel).sum(tuple(range(1, kernel.ndim))))
                norms = norms.mean() if isinstance(op, ops.ConvTranspose) else norms
                return _typical(x) * np.reshape(norms, (-1, *[1] * (x.ndim - 2)))
            case ops.Resize() if op.mode != "nearest":
                # Positions are rounded too, and the more the further along they are.
                return _typical(x) * max(x.shape[2:]) / 4
            case ops.LocalResponseNorm():
                # onnxruntime keeps one running sum of squares across the channels.
                squares = op.alpha * np.square(x) / op.size
                return np.abs(y) * squares.max(1, keepdims=True) / (op.k + squares)
        return 0

    def _noise(self, like: Array, step: float | None = None) -> Any:
        """Never nearly zero, which would excuse nothing in an output of one value."""
        normal = self.generator.standard_normal(like.shape, np.float32)
        return self.strength * (step or self.step) * like * (normal + np.sign(normal) / 2)

    def _disturbed(self, graph: Graph, weights: Weights) -> Weights:
        """A first layer's kernel keeps its sum. A model whose rounded kernel lets the input's
        offset through is wrong, and no noise should excuse it."""
        disturbed, first_layers = dict(weights), _first_layers(graph)
        for parameter, node in graph.owners.items():
            array = weights[parameter.name]
            if array.ndim > 1:
                noise = self._noise(array, _FLOAT16_STEP)
                if node in first_layers and self.step == _FLOAT32_STEP:
                    noise -= noise.mean(tuple(range(1, array.ndim)), keepdims=True)
                disturbed[parameter.name] = array + noise
        return disturbed


def _drift_of_a_sum(x: Array, terms: float) -> float:
    """In steps. Runtimes add a map's values up in order. The errors mostly cancel, but not where
    neighbours are so alike that they all round the same way."""
    alike = np.abs(np.diff(x)) < terms * _FLOAT32_STEP * np.abs(x[..., 1:])
    return float(terms**0.5 / 4 + alike.sum() / x.size * terms / 32)


def _typical(x: Array) -> Any:
    return np.abs(x).mean(tuple(range(1, x.ndim)), keepdims=True)


def _first_layers(graph: Graph) -> set[Node]:
    """The nodes that no layer with a kernel comes before."""
    first: set[Node] = set()
    for node in graph.live:
        if all(each in first and not each.macs for each in node.operands):
            first.add(node)
    return first
