"""Narrow groups merged into wider ones, with zeros between them.

That takes more multiplications, but onnxruntime's fast kernels need whole blocks of channels.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import gcd, prod

import numpy as np

from convspec.compiler.tuning.alternatives.alternative import Alternative
from convspec.graph import Node, ops
from convspec.graph.rebuilding import new_node
from convspec.support.arrays import Array, Weights, array_of
from convspec.weights.derived import DerivedWeights

#: Channels in a block, with AVX2 and with AVX-512.
_BLOCKS = (8, 16)
_MOST_MERGED = 4


def merge_groups(node: Node, weights: DerivedWeights) -> Iterator[Alternative]:
    op = node.op
    if not isinstance(op, ops.Conv) or op.groups == 1:
        return
    outputs, width, *kernel = op.weight.shape
    for merged in sorted({block // gcd(block, width, outputs // op.groups) for block in _BLOCKS}):
        if 1 < merged <= _MOST_MERGED and op.groups % merged == 0:
            weight = weights.add(
                f"{node.scope.path}.weight",
                (outputs, width * merged, *kernel),
                "kernel",
                partial(_block_diagonal, op, merged, weights),
                (op.weight, op.groups, merged),
            )
            wider = replace(op, groups=op.groups // merged, weight=weight)
            nodes = (new_node(wider, node.inputs, node.scope),)
            yield Alternative((node,), nodes, f", with groups merged in {merged}s")


def _block_diagonal(op: ops.Conv, merged: int, weights: Weights) -> Array:
    outputs, width, *kernel = op.weight.shape
    filters = array_of(op.weight, weights).reshape(
        -1, merged, outputs // op.groups, 1, width * prod(kernel)
    )
    diagonal = np.eye(merged, dtype=filters.dtype).reshape(merged, 1, merged, 1)
    return np.reshape(filters * diagonal, (outputs, width * merged, *kernel))
