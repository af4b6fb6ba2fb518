"""How far rounding moves the outputs: measured for each tensor, and inferred for each weight."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from convspec.compiler.quantise.calibration import Calibration
from convspec.compiler.quantise.importance import output_weights
from convspec.compiler.quantise.layers import FusedLayer
from convspec.compiler.quantise.samples import Arrays
from convspec.compiler.quantise.stepper import Stepper, in_parallel
from convspec.graph import Node
from convspec.support.arrays import per_channel

#: Of the samples that are probed, and of the work that they may take together.
_FEWEST, _MOST, _MOST_MACS = 2, 16, 4e11
#: A pass over a value takes as long as this many multiply-accumulates, and a call as this many.
_MACS_PER_VALUE, _MACS_PER_CALL = 50, 2e6


class Harm(NamedTuple):
    """Mean squared errors of the outputs, as shares of their variance. They add up."""

    of_tensor: dict[Node, float]
    of_weights: dict[FusedLayer, float]


def probed_samples(layers: Sequence[FusedLayer], samples: Sequence[Arrays]) -> Sequence[Arrays]:
    """As many as there is time for. A probe runs the layers after its tensor."""
    work = sum(
        number * (layer.node.macs + _MACS_PER_VALUE * layer.result.size + _MACS_PER_CALL)
        for number, layer in enumerate(layers, 1)
    )
    return samples[: int(np.clip(_MOST_MACS / work, _FEWEST, _MOST))]


def measure_harm(
    calibration: Calibration, stepper: Stepper, samples: Iterable[Arrays], threads: int | None
) -> Harm:
    """Rounds one tensor at a time, and runs the rest of the network in float."""
    graph, grids, layers = calibration.graph, calibration.grids, calibration.layers
    copies = {layer.result for layer in layers if layer.kind == "copy"}
    tensors = [node for node in grids if node not in copies]
    weights = {
        name: output_weights(node, calibration.statistics[node])
        if node in calibration.statistics
        else np.ones(1)
        for name, node in graph.outputs.items()
    }

    def probe(sample: Arrays) -> dict[Node, tuple[float, float]]:
        """The harm of each tensor's noise, and that noise's size by the channels' importance."""
        expected, found = stepper(sample), {}
        for node, values, done in stepper.walk(sample):
            if node in grids and node not in copies:
                exact = values[node]
                rounded = grids[node].rounded(exact)
                actual = stepper.finish(values | {node: rounded}, done)
                harm = sum(
                    np.mean(
                        per_channel(each, actual[name].ndim) * (actual[name] - expected[name]) ** 2
                    )
                    * len(each)
                    for name, each in weights.items()
                )
                # Whatever lies beyond the grid may be of no use, so only rounding is counted.
                half = per_channel(grids[node].steps / 2, exact.ndim).astype(np.float32)
                errors = np.minimum(np.abs(rounded - exact), half).reshape(node.shape[0], -1)
                found[node] = (
                    float(harm),
                    float(np.mean(errors**2, 1) @ calibration.importance[node]),
                )
        return found

    probes = list(in_parallel(probe, samples, threads))
    harm, noise = (
        {node: float(np.mean([each[node][part] for each in probes])) for node in tensors}
        for part in (0, 1)
    )
    of_weights = {}
    for layer in layers:
        if layer.kind == "filter":
            result = layer.result
            own = calibration.rounded(layer)[1].noise.reshape(-1, result.shape[0]).mean(0)
            size = own * calibration.statistics[result].active @ calibration.importance[result]
            of_weights[layer] = harm[result] * float(size) / noise[result] if noise[result] else 0.0
    return Harm(harm, of_weights)
