"""How each ONNX operator becomes layers."""

from collections.abc import Callable

from convspec.importer.draft import Draft
from convspec.importer.model import Operator
from convspec.importer.operators import (
    arithmetic,
    dense,
    elementwise,
    normalising,
    padding,
    rearranging,
    reducing,
    resizing,
    slicing,
    transposed,
    windowed,
)

TRANSLATORS: dict[str, Callable[[Draft, Operator], None]] = {
    **dict.fromkeys((*arithmetic.JOIN_KINDS, "Pow"), arithmetic.arithmetic),
    **dict.fromkeys(elementwise.STEPS, elementwise.step),
    **dict.fromkeys(elementwise.UNARY, elementwise.unary),
    **dict.fromkeys(reducing.REDUCTIONS, reducing.reduction),
    **dict.fromkeys(("AveragePool", "MaxPool"), windowed.pool),
    **dict.fromkeys(("Cast", "CastLike"), rearranging.cast),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), rearranging.depth_and_space),
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), rearranging.reshape),
    **dict.fromkeys(("Gemm", "MatMul"), dense.product),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), reducing.global_pool),
    **dict.fromkeys(("LogSoftmax", "Softmax"), normalising.softmax),
    **dict.fromkeys(("Resize", "Upsample"), resizing.resize),
    "BatchNormalization": normalising.batch_norm,
    "Concat": rearranging.concat,
    "Conv": windowed.conv,
    "ConvTranspose": transposed.conv_transpose,
    "Dropout": rearranging.dropout,
    "Einsum": dense.einsum,
    "Expand": rearranging.expand,
    "Gather": slicing.gather,
    "GroupNormalization": normalising.group_norm,
    "Identity": rearranging.identity,
    "InstanceNormalization": normalising.instance_norm,
    "LayerNormalization": normalising.layer_norm,
    "LpNormalization": normalising.l2_norm,
    "LRN": normalising.local_response_norm,
    "Pad": padding.pad,
    "PRelu": elementwise.prelu,
    "Slice": slicing.slice_,
    "Split": slicing.split,
    "Tile": rearranging.tile,
    "Transpose": rearranging.transpose,
}
