"""Between rows and the tensor as the graph has it, and from one order of rows to another."""

from math import prod

from convspec.backends.onnx.emitter import Emitter
from convspec.rewrites.rows.layout import Rows


def to_rows(emit: Emitter, x: str, shape: tuple[int, ...]) -> str:
    """The first Transpose is one that onnxruntime merges with leaving its blocked layout."""
    channels, *sizes = shape
    x = emit.transpose(x, 0, *range(2, len(sizes) + 2), 1)
    if emit.batch == 1:
        x = emit.reshape(x, prod(sizes), 1, channels)
    else:
        x = emit.transpose(emit.reshape(x, 0, prod(sizes), channels), 1, 0, 2)
    return emit("Pad", x, [0, 0, 0, 1, 0, 0])


def from_rows(emit: Emitter, x: str, shape: tuple[int, ...], source: Rows) -> str:
    channels, *sizes = shape
    x = source.gather(emit, x, sizes, Rows.in_order(len(sizes)).positions(sizes))
    x = emit.reshape(x if emit.batch == 1 else emit.transpose(x, 1, 0, 2), -1, *sizes, channels)
    return emit.transpose(x, 0, len(sizes) + 1, *range(1, len(sizes) + 1))


def reordered(emit: Emitter, x: str, shape: tuple[int, ...], source: Rows, target: Rows) -> str:
    sizes = shape[1:]
    # A convolution's result has a row of zeros for every tile, and the two may be added together.
    zeros = target.tiles(sizes) if target.is_tiled else 1
    return source.gather(emit, x, sizes, target.positions(sizes), zeros)
