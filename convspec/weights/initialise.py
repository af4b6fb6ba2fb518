"""Random weights that keep activations near unit scale, so the output depends on every layer."""

from collections.abc import Mapping
from math import prod, sqrt

import numpy as np

from convspec.analysis import memory
from convspec.backends.numpy import Interpreter
from convspec.graph import Graph, Node, Parameter, ops
from convspec.support.arrays import Array
from convspec.support.capacity import fits

#: The range of each role's values. With smaller biases and means, the scale of a deep gated
#: network's output would swing with its input.
_RANGES = {
    "gain": (0.7, 1.3),
    "variance": (0.6, 1.4),
    "slope": (0.1, 0.4),
    "bias": (-0.35, 0.35),
    "mean": (-0.35, 0.35),
    # Positive, since a constant may be a divisor.
    "constant": (0.5, 1.5),
    "buffer": (0.5, 1.5),
}
_MOST_MACS_TO_CALIBRATE = 2 * 10**11


def random_weights(graph: Graph, seed: int = 0) -> dict[str, Array]:
    generator = np.random.default_rng(seed)
    weights = {each.name: _draw(each, generator) for each in graph.owners}
    affordable = sum(node.macs for node in graph.live) <= _MOST_MACS_TO_CALIBRATE
    if affordable and fits(4 * memory.peak_activation_bytes(graph) + memory.weight_bytes(graph)):
        _calibrate(graph, weights, generator)
    return weights


def random_inputs(
    graph: Graph, batch: int, generator: np.random.Generator, sizes: Mapping[str, int] | None = None
) -> dict[str, Array]:
    """Tokens in range, and values of the scale that the input's `mean` and `std` describe.
    `sizes` replaces the declared sizes of dynamic axes."""
    inputs: dict[str, Array] = {}
    sizes = sizes or {}
    for name, node in graph.inputs.items():
        shape = (
            batch,
            *(
                sizes.get(size.formulas[0].axis.name, size.value) if size.dynamic else size.value
                for size in node.dims
            ),
        )
        if node.dtype == "int64":
            inputs[name] = generator.integers(0, graph.vocabulary(node) or 1, shape)
            continue
        inputs[name] = generator.standard_normal(shape, np.float32)
        if isinstance(op := node.scope.nodes[-1].op, ops.Normalize):
            channels_last = np.moveaxis(inputs[name], 1, -1)
            channels_last *= op.std
            channels_last += op.mean
    return inputs


def _draw(parameter: Parameter, generator: np.random.Generator) -> Array:
    """`init` is for training, where a gain may start at 0 and so hide a whole branch. Only what
    is never trained stays at its starting value."""
    if isinstance(parameter.init, float) and not parameter.learned:
        return np.full(parameter.shape, parameter.init, np.float32)
    bound = sqrt(6 / prod(parameter.shape[1:])) if parameter.role == "kernel" else sqrt(3)
    low, high = _RANGES.get(parameter.role, (-bound, bound))
    array = generator.random(parameter.shape, np.float32)
    array *= high - low
    array += low
    return array


def _calibrate(graph: Graph, weights: dict[str, Array], generator: np.random.Generator) -> None:
    """Run once, and scale each layer as it is reached so that its output has a mean square of 1."""
    for node, value in Interpreter(graph, weights).trace(random_inputs(graph, 1, generator)):
        if not _owns_kernel(graph, node):
            continue
        spread = float(np.sqrt(np.mean(np.square(value, dtype=np.float64))))
        if 0 < spread < np.inf:
            # Coarse steps, so that the weights do not depend on how one BLAS rounds.
            factor = np.float32(2 ** (-round(4 * np.log2(spread)) / 4))
            value *= factor
            for parameter in node.op.parameters:
                weights[parameter.name] = weights[parameter.name] * factor


def _owns_kernel(graph: Graph, node: Node) -> bool:
    return any(each.role == "kernel" and graph.owners[each] is node for each in node.op.parameters)
