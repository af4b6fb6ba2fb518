"""The ops: frozen dataclasses, each with its traits, its shape rule and its cost."""

from typing import TypeAlias

from convspec.graph.ops.activations import FUNCTIONS, Activation
from convspec.graph.ops.axes import Permute, Reduce, Reduction, Slice
from convspec.graph.ops.joining import OPERATIONS, Concat, Elementwise, MatMul
from convspec.graph.ops.pointwise import (
    Affine,
    BatchNorm,
    ChannelScale,
    Dropout,
    Embedding,
    GroupNorm,
    LayerNorm,
    Linear,
    LocalResponseNorm,
    Normalize,
    PRelu,
)
from convspec.graph.ops.shaping import (
    ChannelShuffle,
    Crop,
    Flatten,
    Pad,
    PixelShuffle,
    PixelUnshuffle,
    Reshape,
    Resize,
)
from convspec.graph.ops.sources import Constant, Coordinates, Input
from convspec.graph.ops.windowed import AdaptivePool, Conv, ConvTranspose, Pool

Windowed: TypeAlias = Conv | ConvTranspose | Pool
Filtering: TypeAlias = Conv | ConvTranspose | Linear
#: The ops that scale and shift each channel, by amounts that are fixed at inference.
Scaling: TypeAlias = Affine | BatchNorm | ChannelScale | Normalize
Op: TypeAlias = (
    Activation | AdaptivePool | Affine | BatchNorm | ChannelScale | ChannelShuffle | Concat
    | Constant | Conv | ConvTranspose | Coordinates | Crop | Dropout | Elementwise | Embedding
    | Flatten | GroupNorm | Input | LayerNorm | Linear | LocalResponseNorm | MatMul | Normalize
    | Pad | Permute | PixelShuffle | PixelUnshuffle | Pool | PRelu | Reduce | Reshape | Resize
    | Slice
)  # fmt: skip

__all__ = [
    "FUNCTIONS", "OPERATIONS", "Activation", "AdaptivePool", "Affine", "BatchNorm", "ChannelScale",
    "ChannelShuffle", "Concat", "Constant", "Conv", "ConvTranspose", "Coordinates", "Crop",
    "Dropout", "Elementwise", "Embedding", "Filtering", "Flatten", "GroupNorm", "Input",
    "LayerNorm", "Linear", "LocalResponseNorm", "MatMul", "Normalize", "Op", "PRelu", "Pad",
    "Permute", "PixelShuffle", "PixelUnshuffle", "Pool", "Reduce", "Reduction", "Reshape", "Resize",
    "Scaling", "Slice", "Windowed",
]  # fmt: skip
