"""Whether an input has its channels first or last, from what the graph does with its axes."""

from collections.abc import Mapping
from math import prod

from convspec.importer.axis_layout import ArrayShape
from convspec.importer.model import OnnxModel, Operator

#: ONNX defines these with channels first.
_CHANNELS_FIRST = (
    "AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "DepthToSpace",
    "GlobalAveragePool", "GlobalMaxPool", "GroupNormalization", "InstanceNormalization", "LRN",
    "MaxPool", "SpaceToDepth",
)  # fmt: skip
_RESHAPING = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
_PER_CHANNEL = ("Add", "Div", "Mul", "PRelu", "Sub")
#: For each axis of a tensor, the input's axis that it is, or None.
Origins = tuple[int | None, ...]


def has_channels_last(model: OnnxModel, shapes: Mapping[str, ArrayShape], name: str) -> bool:
    """The input's axes are followed to the first convolution, pool or norm. With none in reach, it
    is channels-last if the first weights that it meets lie along its last axis."""
    last = len(shapes[name]) - 1
    if last < 2:
        return False
    origins: dict[str, Origins] = {name: tuple(range(last + 1))}
    weighted_axis = None
    for operator in model.operators:
        source = next((each for each in operator.inputs if each in origins), None)
        if source is None:
            continue
        axes = origins[source]
        if operator.type in _CHANNELS_FIRST:
            return axes[1] != 1 and last not in axes[2:] and (axes[1] == last or 1 in axes[2:])
        if weighted_axis is None and (axis := _weighted_axis(model, operator)) is not None:
            weighted_axis = axes[axis] if -axis <= len(axes) else None
        for output in filter(None, operator.outputs):
            if after := _followed(operator, axes, shapes[source], shapes[output]):
                origins[output] = after
    return weighted_axis == last


def _weighted_axis(model: OnnxModel, operator: Operator) -> int | None:
    """The axis, from the end, for each cell of which the operator has a stored number."""
    stored = [model.stored[name].dims for name in operator.inputs if name in model.stored]
    if operator.type == "LayerNormalization":
        return -1 if all(prod(dims[:-1]) == 1 for dims in stored) else None
    if operator.type == "MatMul" and stored:
        return -1
    if operator.type in _PER_CHANNEL and stored:
        axes = [axis for axis in range(-len(stored[0]), 0) if stored[0][axis] > 1]
        return axes[0] if len(axes) == 1 else None
    return None


def _followed(
    operator: Operator, axes: Origins, before: ArrayShape, after: ArrayShape
) -> Origins | None:
    if operator.type == "Transpose":
        return tuple(axes[axis] for axis in operator.attributes.get("perm", range(len(axes))[::-1]))
    if operator.type in _RESHAPING and before != after:
        if [size for size in before if size > 1] != [size for size in after if size > 1]:
            return None
        kept = (axis for axis, size in zip(axes, before, strict=True) if size > 1)
        return tuple(next(kept) if size > 1 else None for size in after)
    return axes if len(before) == len(after) and operator.type != "MatMul" else None
