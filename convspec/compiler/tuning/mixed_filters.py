"""Filters that are weighted sums of a kernel's taps.

The file keeps the kernel as it is. The sums are nodes on constants, which a runtime folds when it
loads the model, so a tuned file is hardly larger than the portable one.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.lower import stored_filters
from convspec.compiler.tuning.geometry import convolution_of
from convspec.graph import Node, ops
from convspec.support.arrays import Array, Weights


class MixedFilters:
    """A convolution's stored kernel. `channels` is its outputs and inputs."""

    def __init__(self, emit: Emitter, node: Node, weights: Weights) -> None:
        op = convolution_of(node)
        self.emit = emit
        self.channels = op.weight.shape[:2]
        kernel, self.bias = stored_filters(node, weights, emit)
        if isinstance(op, ops.ConvTranspose):
            kernel = emit.transpose(kernel, 1, 0, *range(2, len(op.weight.shape)))
            self.channels = self.channels[::-1]
        self._taps = emit.reshape(kernel, *self.channels, -1)

    def as_matrices(self, mixes: Sequence[Array], transposed: bool = False) -> str:
        """[1, new taps, outputs, inputs], from one matrix of weights for each axis.

        Every folded node is another copy in memory, so the large result comes from just one.
        """
        mix = reduce(np.kron, mixes)
        taps = self.emit.transpose(self._taps, 2, *((1, 0) if transposed else (0, 1)))
        taps = self.emit("Unsqueeze", taps, [0])
        return self.emit("Conv", taps, mix[:, :, None, None])

    def as_kernel(self, mixes: Sequence[Array]) -> str:
        """The same as the weight of a 2-D Conv."""
        mix, (height, width) = reduce(np.kron, mixes), [1, *map(len, mixes)][-2:]
        taps = self.emit("MatMul", self.emit("Unsqueeze", self._taps, [2]), mix.T)
        return self.emit.reshape(taps, *self.channels, height, width) if height > 1 else taps
