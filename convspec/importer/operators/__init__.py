"""How each ONNX operator becomes layers."""

from collections.abc import Callable

from convspec.importer.draft import Draft
from convspec.importer.operators import (
    dense,
    elementwise,
    moving,
    normalising,
    reducing,
    resizing,
    tokens,
    transposed,
    windowed,
)
from convspec.importer.source import Operator

TRANSLATORS: dict[str, Callable[[Draft, Operator], None]] = {
    **dict.fromkeys(tokens.ARITHMETIC, tokens.elsewhere),
    **dict.fromkeys(elementwise.BINARY, elementwise.binary),
    **dict.fromkeys(elementwise.UNARY, elementwise.unary),
    **dict.fromkeys(reducing.REDUCTIONS, reducing.reduction),
    **dict.fromkeys(("Dropout", "Identity"), moving.identity),
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), moving.reshape),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), moving.blocks),
    **dict.fromkeys(("AveragePool", "MaxPool"), windowed.pool),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), reducing.global_pool),
    **dict.fromkeys(("Gemm", "MatMul"), dense.product),
    **dict.fromkeys(("Softmax", "LogSoftmax", "LpNormalization"), normalising.over_channels),
    **dict.fromkeys(("Resize", "Upsample"), resizing.resize),
    "BatchNormalization": normalising.batch_norm,
    "Cast": moving.cast,
    "Concat": moving.concat,
    "Conv": windowed.conv,
    "ConvTranspose": transposed.conv_transpose,
    "Expand": moving.expand,
    "Gather": moving.gather,
    "GroupNormalization": normalising.group_norm,
    "InstanceNormalization": normalising.instance_norm,
    "LayerNormalization": normalising.layer_norm,
    "LRN": normalising.local_response_norm,
    "Pad": resizing.pad,
    "PRelu": elementwise.prelu,
    "Slice": moving.slice_,
    "Split": moving.split,
    "Tile": moving.tile,
    "Transpose": moving.transpose,
}
