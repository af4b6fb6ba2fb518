"""Between rows and the tensor as the graph has it, and from one order of rows to another."""

from math import prod

from convspec.backends.onnx.emitter import Emitter
from convspec.rewrites.rows.layout import Rows


def to_rows(emit: Emitter, x: str, shape: tuple[int, ...]) -> str:
    """The first Transpose is one that onnxruntime merges with leaving its blocked layout."""
    channels, *sizes = shape
    x = emit.reshape(emit.transpose(x, 0, *range(2, len(sizes) + 2), 1), 0, prod(sizes), channels)
    return emit("Pad", emit.transpose(x, 1, 0, 2), [0, 0, 0, 1, 0, 0])


def from_rows(emit: Emitter, x: str, shape: tuple[int, ...], source: Rows) -> str:
    channels, *sizes = shape
    x = source.gather(emit, x, sizes, Rows.in_order(len(sizes)).positions(sizes))
    x = emit.reshape(emit.transpose(x, 1, 0, 2), 0, *sizes, channels)
    return emit.transpose(x, 0, len(sizes) + 1, *range(1, len(sizes) + 1))


def reordered(emit: Emitter, x: str, shape: tuple[int, ...], source: Rows, target: Rows) -> str:
    sizes = shape[1:]
    x = source.gather(emit, x, sizes, target.positions(sizes), zeros=True)
    # A convolution's result has a zero for every tile, and the two may be added together.
    return emit("Pad", x, [0, 0, 0, target.tiles(sizes) - 1, 0, 0]) if target.is_tiled else x
