"""The ops: frozen, each with its traits, its shape rule and its cost."""

from typing import TypeAlias

from convspec.graph.ops.activations import FUNCTIONS, Activation
from convspec.graph.ops.joining import Concat, Elementwise
from convspec.graph.ops.pointwise import (
    Affine,
    BatchNorm,
    ChannelScale,
    Dropout,
    Embedding,
    GroupNorm,
    Input,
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
    Slice,
)
from convspec.graph.ops.windowed import AdaptivePool, Conv, ConvTranspose, Pool

Windowed: TypeAlias = Conv | ConvTranspose | Pool
Op: TypeAlias = (
    Activation | AdaptivePool | Affine | BatchNorm | ChannelScale | ChannelShuffle | Concat | Conv
    | ConvTranspose | Crop | Dropout | Elementwise | Embedding | Flatten | GroupNorm | Input
    | LayerNorm | Linear | LocalResponseNorm | Normalize | Pad | PixelShuffle | PixelUnshuffle
    | Pool | PRelu | Reshape | Resize | Slice
)  # fmt: skip

__all__ = [
    "FUNCTIONS",
    "Activation",
    "AdaptivePool",
    "Affine",
    "BatchNorm",
    "ChannelScale",
    "ChannelShuffle",
    "Concat",
    "Conv",
    "ConvTranspose",
    "Crop",
    "Dropout",
    "Elementwise",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "Input",
    "LayerNorm",
    "Linear",
    "LocalResponseNorm",
    "Normalize",
    "Op",
    "PRelu",
    "Pad",
    "PixelShuffle",
    "PixelUnshuffle",
    "Pool",
    "Reshape",
    "Resize",
    "Slice",
    "Windowed",
]  # fmt: skip
