"""Checking an ONNX model, as it is shipped, against the float64 reference.

`comparison` runs both on `samples` of many magnitudes, at the `sizes` that could tell them apart.
A difference counts once `rounding` cannot explain it, and `layer_trail` then names the layer.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from convspec.graph import Graph
from convspec.runtime.comparing import HALF_TOLERANCE, TOLERANCE
from convspec.runtime.given import list_given
from convspec.runtime.metadata import signature_in
from convspec.runtime.signature import Signature
from convspec.runtime.verify.comparison import Comparison
from convspec.runtime.verify.data import samples_in
from convspec.runtime.verify.description import compare_descriptions
from convspec.runtime.verify.io_mapping import IOMapping
from convspec.runtime.verify.model_file import ModelFile
from convspec.runtime.verify.pairing import Pair
from convspec.runtime.verify.pipeline import Pipeline
from convspec.runtime.verify.quantised import compare_quantised
from convspec.runtime.verify.samples import TestSample
from convspec.runtime.verify.verification import Verification
from convspec.support.arrays import Weights

__all__ = ["IOMapping", "ModelFile", "Verification", "compare", "verify"]


def compare(
    graph: Graph,
    weights: Weights,
    model: ModelFile,
    mapping: IOMapping,
    seed: int = 0,
    signature: Signature | None = None,
    data: Iterable[TestSample] = (),
) -> Verification:
    """The model's numbers alone. Raises `SpecError` for a difference."""
    pair = Pair(graph, weights, model, mapping)
    if model.precision == "quantised":
        return compare_quantised(pair, seed, signature, data)
    tolerance = TOLERANCE if model.precision == "float32" else HALF_TOLERANCE
    return Comparison(pair, tolerance, seed).run(data)


def verify(
    graph: Graph,
    weights: Weights,
    signature: Signature,
    model: ModelFile,
    normalized: bool = False,
    seed: int = 0,
    data: Sequence[Any] = (),
) -> Verification:
    """Its numbers, and all that it says of itself. `data` is what `run` would take."""
    # Before the long part, so that a mistyped name is found at once.
    given = list_given(data, signature, lambda _: None) if data else []
    is_described = any(key.startswith("convspec.") for key in model.metadata)
    described = signature_in(model.engine.session) if is_described else None
    pipeline = Pipeline(model, described) if described and described.pipeline else None
    network = pipeline.network if pipeline else model
    mapping, remarks = IOMapping.by_shape(graph, network, normalized), []
    if described:
        ends = pipeline.answers_of(mapping) if pipeline else mapping
        remarks += compare_descriptions(
            signature, described, ends, "convspec.inputs" in model.metadata
        )
    result = compare(
        graph, weights, network, mapping, seed, signature, samples_in(given, signature)
    )
    if pipeline:
        remarks.append(
            pipeline.check_ends(signature, mapping, samples_in(given, pipeline.described))
        )
    return result._replace(remarks=(*result.remarks, *remarks))
