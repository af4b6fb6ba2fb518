"""From the tensor as the graph has it to rows, back again, and from one order to another."""

from collections.abc import Sequence

import numpy as np

from convspec.backends.onnx.emitter import Emitter
from convspec.compiler.tuning.channels_last.rows import Level, Rows, in_order


def to_rows(emit: Emitter, x: str, shape: tuple[int, ...]) -> str:
    """The Transpose is one that onnxruntime merges with leaving its blocked layout."""
    layout = in_order(shape[1:])
    x = emit.reshape(
        emit.transpose(x, 0, *range(2, len(shape) + 1), 1), -1, layout.block - 1, shape[0]
    )
    return emit.reshape(emit("Pad", x, [0, 0, 0, 0, 1, 0]), -1, layout.length, shape[0])


def from_rows(
    emit: Emitter,
    x: str,
    shape: tuple[int, ...],
    source: Rows,
    positions: Sequence[range],
    rank: int,
) -> str:
    """These positions with the channels first, and `rank` spatial axes."""
    index = source.locate(
        emit, shape[1:], [[Level(each.start, len(each), each.step)] for each in positions]
    )
    x = emit("Gather", x, emit.reshape(index, *[1, *map(len, positions)][-rank:]), axis=1)
    return emit.transpose(x, 0, rank + 1, *range(1, rank + 1))


def reordered(emit: Emitter, x: str, shape: tuple[int, ...], source: Rows, target: Rows) -> str:
    old, new = (
        each.locate(emit, shape[1:], [[Level(0, size)] for size in shape[1:]])
        for each in (source, target)
    )
    zeros = emit("Expand", np.int32(source.length - 1), [target.length])
    return emit("Gather", x, emit("ScatterElements", zeros, new, old), axis=1)
