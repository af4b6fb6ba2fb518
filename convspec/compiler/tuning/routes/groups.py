"""Narrow groups merged into wider ones, with zeros between them.

That takes more multiplications, but onnxruntime's fast kernels need whole blocks of channels.
"""

from collections.abc import Iterator
from functools import partial
from math import gcd

import numpy as np

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.steps import Step, StoredFilters, stored_filters
from convspec.compiler.tuning.routes.route import Route, derived_kernel, made_up
from convspec.compiler.tuning.steps import convolution_of
from convspec.graph import ops
from convspec.support.arrays import Weights

#: Channels in a block, with AVX2 and with AVX-512.
_BLOCKS = (8, 16)
_MOST_MERGED = 4


def routes(step: Step) -> Iterator[Route]:
    op = step.node.op
    if not isinstance(op, ops.Conv) or op.groups == 1:
        return
    outputs, width, *kernel = op.weight.shape
    for merged in sorted({block // gcd(block, width, outputs // op.groups) for block in _BLOCKS}):
        if 1 < merged <= _MOST_MERGED and op.groups % merged == 0:
            weight = derived_kernel(outputs, width * merged, *kernel)
            wider = ops.Conv(op.windows, op.groups // merged, weight, op.bias, op.padding_mode)
            made = made_up(step.node, wider, step.inputs, step.node.shape)
            made = made._replace(stands_for=step.result, derive=partial(_filters, step, merged))
            yield Route((made,), f", with groups merged in {merged}s")


def _filters(step: Step, merged: int, weights: Weights, emit: Emitter) -> StoredFilters:
    op = convolution_of(step)
    (outputs, width, *kernel), (weight, bias) = op.weight.shape, stored_filters(step, weights, emit)
    weight = emit.reshape(weight, op.groups // merged, merged, outputs // op.groups, 1, -1)
    weight = emit("Mul", weight, np.eye(merged).reshape(merged, 1, merged, 1))
    return emit.reshape(weight, outputs, width * merged, *kernel), bias
