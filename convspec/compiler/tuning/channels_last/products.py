"""Three ways to take Winograd's products, one for each point, and to transform them back.

MatMul copies its right operand on every call, so that should be the smaller one. A grouped Conv
copies neither, and reads weights fastest, but the tiles are reordered on the way in and out.
onnxruntime merges each Transpose before a MatMul or beside a Conv with its neighbour.
"""

from collections.abc import Callable
from typing import NamedTuple

from convspec.backends.onnx.emitter import Emitter
from convspec.compiler.tuning.mixed_filters import MixedFilters
from convspec.support.arrays import Array


class Matrices(NamedTuple):
    """`taps` has a matrix for each axis, and `out_of` is [places, points]."""

    filters: MixedFilters
    taps: list[Array]
    out_of: Array


#: From [tiles, points, inputs] to [tiles, places, outputs].
Multiply = Callable[[Emitter, str, Matrices], str]


def tiles_first(emit: Emitter, x: str, matrices: Matrices) -> str:
    filters, taps, out_of = matrices
    (outputs, inputs), points = filters.channels, out_of.shape[1]
    x = emit.transpose(emit.reshape(x, -1, 1, points, inputs), 1, 2, 0, 3)
    x = emit("MatMul", x, filters.as_matrices(taps, transposed=True))
    return emit(
        "MatMul", out_of[None], emit.transpose(emit.reshape(x, points, -1, outputs), 1, 0, 2)
    )


def weights_first(emit: Emitter, x: str, matrices: Matrices) -> str:
    filters, taps, out_of = matrices
    (outputs, inputs), (places, points) = filters.channels, out_of.shape
    x = emit.transpose(emit.reshape(x, -1, 1, points, inputs), 1, 2, 3, 0)
    x = emit(
        "MatMul", out_of, emit.reshape(emit("MatMul", filters.as_matrices(taps), x), points, -1)
    )
    return emit.transpose(emit.reshape(x, places * outputs, -1), 1, 0)


def grouped(emit: Emitter, x: str, matrices: Matrices) -> str:
    """A tile is one pixel, with a channel group for each point."""
    filters, taps, out_of = matrices
    (outputs, inputs), points = filters.channels, out_of.shape[1]
    x = emit.transpose(emit.reshape(x, 1, 1, -1, points * inputs), 0, 3, 1, 2)
    x = emit("Conv", x, emit.reshape(filters.as_matrices(taps), -1, inputs, 1, 1), group=points)
    return emit("MatMul", out_of, emit.reshape(emit.transpose(x, 0, 2, 3, 1), -1, points, outputs))
