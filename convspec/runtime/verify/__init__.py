"""Checking an ONNX model, as it is shipped, against the float64 reference.

`comparison` runs both on `samples` of many magnitudes, at the `sizes` that could tell them apart.
A difference counts once `rounding` cannot explain it, and `layer_trail` then names the layer.
"""

from pathlib import Path

from convspec.graph import Graph
from convspec.runtime.comparing import HALF_TOLERANCE, TOLERANCE
from convspec.runtime.engine import Provider
from convspec.runtime.verify.comparison import Comparison
from convspec.runtime.verify.model_file import ModelFile
from convspec.runtime.verify.pairing import Pair
from convspec.runtime.verify.quantised import compare_quantised
from convspec.runtime.verify.verification import Verification
from convspec.runtime.verify.wiring import Wiring
from convspec.support.arrays import Weights

__all__ = ["ModelFile", "Verification", "Wiring", "compare", "verify_file"]


def compare(
    graph: Graph, weights: Weights, model: ModelFile, wiring: Wiring, seed: int = 0
) -> Verification:
    """Raises `SpecError` for a difference."""
    pair = Pair(graph, weights, model, wiring)
    if model.precision == "quantised":
        return compare_quantised(pair, seed)
    tolerance = TOLERANCE if model.precision == "float32" else HALF_TOLERANCE
    return Comparison(pair, tolerance, seed).run()


def verify_file(
    graph: Graph, weights: Weights, path: Path, provider: Provider, normalized: bool, seed: int
) -> Verification:
    model = ModelFile(path, provider=provider)
    return compare(graph, weights, model, Wiring.by_shape(graph, model, normalized), seed)
