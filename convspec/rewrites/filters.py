"""Filters that are weighted sums of a kernel's taps.

The file keeps the kernel as it is. The sums are nodes on constants, which a runtime folds when it
loads the model, so a tuned file is hardly larger than the portable one.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod

import numpy as np

from convspec.backends.arrays import Array, Weights
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.lower import stored_filters
from convspec.backends.onnx.steps import Step
from convspec.graph import ops


class Filters:
    """`channels` is the filters' outputs and inputs."""

    def __init__(self, emit: Emitter, step: Step, weights: Weights) -> None:
        op = step.node.op
        assert isinstance(op, ops.Conv | ops.ConvTranspose)
        self.emit = emit
        self.channels = op.weight.shape[:2]
        kernel, self.bias = stored_filters(step, weights, emit)
        if isinstance(op, ops.ConvTranspose):
            kernel = emit.transpose(kernel, 1, 0, *range(2, len(op.weight.shape)))
            self.channels = self.channels[::-1]
        self._taps = emit.transpose(emit.reshape(kernel, prod(self.channels), -1), 1, 0)

    def mixed(self, mixes: Sequence[Array]) -> str:
        """[new taps, outputs × inputs], from one matrix of weights for each axis."""
        return self.emit("MatMul", reduce(np.kron, mixes), self._taps)

    def as_kernel(self, mixes: Sequence[Array]) -> str:
        """The same as the weight of a 2-D Conv."""
        taps, kernel = self.mixed(mixes), [1, *map(len, mixes)][-2:]
        taps = self.emit.transpose(taps, 1, 0) if prod(kernel) > 1 else taps
        return self.emit.reshape(taps, *self.channels, *kernel)
