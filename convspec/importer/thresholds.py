"""Finding arithmetic on sizes that changes course at a size which no probe reached.

`min(height, 512)` is the height at every probe, and `max(64 - height, 0)` is zero. An operator that
is given either would seem to do nothing.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from convspec.importer.model import OnnxModel
from convspec.support.arrays import Array

_COMPARING = ("Clip", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Relu")
#: The rounding of a strided size moves it by this much, with no trend.
_JITTER = 1


def compared_tensors(model: OnnxModel) -> list[str]:
    """The tensors whose values at each probe `past_the_probes` needs."""
    return [name for node in _comparisons(model) for name in node.input if name]


def past_the_probes(model: OnnxModel, values: Sequence[Mapping[str, Array]]) -> set[str]:
    """The tensors that depend on such a threshold. `values` go from the smallest probe up."""
    found: set[str] = set()
    for node in _comparisons(model):
        first, *others = ([each[name] for each in values] for name in node.input if name)
        if any(_is_one_sided(first, other) for other in others or [[np.zeros(())] * len(values)]):
            found.update(node.output)
    for node in model.proto.graph.node:
        if node.output[0] in model.sized and not found.isdisjoint(node.input):
            found.update(node.output)
    return found


def _comparisons(model: OnnxModel) -> list[onnx.NodeProto]:
    nodes = model.proto.graph.node
    return [node for node in nodes if node.op_type in _COMPARING and node.output[0] in model.sized]


def _is_one_sided(left: list[Array], right: list[Array]) -> bool:
    """Whether one operand is the larger at every probe, by a margin that follows the size."""
    if len({(one.shape, other.shape) for one, other in zip(left, right, strict=True)}) > 1:
        return False
    # By probe, then by element.
    pairs = np.array([np.broadcast_arrays(*pair) for pair in zip(left, right, strict=True)], float)
    pairs = pairs.reshape(len(left), 2, -1)
    gaps, smaller = pairs[:, 0] - pairs[:, 1], pairs.min(1)
    one_sided = (gaps >= 0).all(0) | (gaps <= 0).all(0)
    growth = np.abs(gaps[-1]) - np.abs(gaps[0])
    # `max(size, 1)` only guards against a size that cannot be.
    guards = (growth > 0) & (smaller == smaller[0]).all(0) & (smaller[0] <= 1)
    # Indices that are held within a size keep in step with it. Two sizes need not.
    is_limit = (pairs == pairs[0]).all(0).any(0) | (gaps.shape[1] == 1)
    return bool((one_sided & (np.abs(growth) > _JITTER) & is_limit & ~guards).any())
