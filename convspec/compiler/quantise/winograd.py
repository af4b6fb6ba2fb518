"""Winograd's algorithm along a convolution's first axis, as layers that all run in int8.

The input's rows are d0, d1 and so on, the kernel's g0, g1, and two of the result's y0 and y1.
For a kernel of three rows, F(2, 3) takes four products in place of six:

    m0 = (d2 - d0) * g0                     y0 = -m0 + m1 + m2
    m1 = (d1 + d2) * (g0 + g1 + g2) / 2     y1 = -m2 + m1 + m3
    m2 = (d2 - d1) * (g0 - g1 + g2) / 2
    m3 = (d3 - d1) * g2

A longer one is cut into pairs of rows, and F(2, 2) takes three products in place of four:

    m0 = (d0 - d1) * g0      m1 = d1 * (g0 + g1)      m2 = (d2 - d1) * g1
    y0 = m0 + m1             y1 = m1 + m2

Every sum is a depthwise convolution, so each tensor gets its own step for each channel.
"""

from dataclasses import replace
from functools import partial
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from convspec.arithmetic.window import Window
from convspec.compiler.quantise.layers import FusedLayer
from convspec.graph import FixedFilter, Node, Parameter, ops
from convspec.graph.rebuilding import new_node
from convspec.support.arrays import Array, array_of
from convspec.weights.derived import DerivedWeights

#: With fewer weights in a filter, the sums cost more than is saved on any processor.
_LEAST_WEIGHTS = 576


class _Algorithm(NamedTuple):
    """Each m has the signs of the input's rows, and its mixes of the kernel's, one for each pair.
    Laid out in `order`, the m give both rows of the result by one filter, `signs`."""

    products: list[tuple[dict[int, int], Array]]
    order: tuple[int, ...]
    signs: tuple[int, ...]


def _algorithm(taps: int) -> _Algorithm:
    if taps == 3:
        rows = [{0: -1, 2: 1}, {1: 1, 2: 1}, {1: -1, 2: 1}, {1: -1, 3: 1}]
        mixes = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])[:, None] / 2
        return _Algorithm([*zip(rows, mixes, strict=True)], (0, 1, 2, 2, 1, 3), (-1, 1, 1))
    even, odd = np.eye(taps)[::2], np.eye(taps)[1::2]
    both = even + np.eye(taps, k=1)[::2]
    products = [({0: 1, 1: -1}, even), ({1: 1}, both), ({1: -1, 2: 1}, odd)]
    return _Algorithm(products, (0, 1, 1, 2), (1, 1))


def by_winograd(layer: FusedLayer, weights: DerivedWeights) -> Node | None:
    """The last of the nodes that give the layer's result, if it is a convolution that suits."""
    node, op = layer.node, layer.node.op
    if not isinstance(op, ops.Conv) or op.groups > 1 or op.padding_mode != "zeros":
        return None
    (source,), (_, height, *others) = node.inputs, node.shape
    first, *windows = map(Window.at, op.windows, source.spatial_shape)
    if source.dynamic or height % 2 or prod(op.weight.shape[1:]) < _LEAST_WEIGHTS:
        return None
    if first.kernel < 3 or first.stride > 1 or first.dilation > 1:
        return None

    def add(op: ops.Op, *inputs: Node) -> Node:
        return new_node(op, inputs, node.scope)

    def shaped(x: Node, *sizes: int) -> Node:
        return x if x.spatial_shape == sizes else add(ops.Reshape((x.shape[0], *sizes)), x)

    def summed(x: Node, rows: Window, signs: tuple[int, ...], bias: Parameter | None) -> Node:
        weight = FixedFilter((x.shape[0], 1, len(signs), 1), signs * x.shape[0])
        return add(ops.Conv((rows, Window(1)), x.shape[0], weight, bias), x)

    def mixed(mixes: Array) -> Array:
        kernel = np.moveaxis(array_of(op.weight, weights), 2, -1)
        return np.moveaxis(np.tensordot(kernel, mixes.astype(np.float32).T, 1), -1, 2)

    # The sums always work on two axes, where onnxruntime is fastest.
    flat = shaped(source, source.shape[1], prod(source.shape[2:]))
    algorithm, products = _algorithm(first.kernel), []
    for rows, mixes in algorithm.products:
        count = height // 2 + len(mixes) - 1
        x = summed(flat, *_sum_of_rows(rows, first.before, source.shape[1], count), None)
        shape = (*op.weight.shape[:2], len(mixes), *op.weight.shape[3:])
        weight = weights.add(f"{layer.name}.weight", shape, "kernel", partial(mixed, mixes))
        product = replace(op, windows=(Window(len(mixes)), *windows), weight=weight, bias=None)
        y = add(product, shaped(x, count, *source.shape[2:]))
        products.append(shaped(y, height // 2, prod(others)))
    taps = len(algorithm.signs)
    side_by_side = add(ops.Concat(axis=2), *(products[each] for each in algorithm.order))
    stacked = shaped(side_by_side, taps * height, prod(others))
    y = summed(stacked, Window(taps, taps), algorithm.signs, op.bias)
    # A ReLU must follow the last sum directly, to be its saturation.
    return shaped(add(layer.after.op, y) if layer.after else y, height, *others)


def _sum_of_rows(
    rows: dict[int, int], padding: int, size: int, count: int
) -> tuple[Window, tuple[int, ...]]:
    """The window and the weights that give this sum `count` times, two rows apart. A window cannot
    crop, so it has taps of zero where rows at either end are to be left out."""
    spare = size + padding - 2 * count + 1
    first, last = min(*rows, padding), max(*rows, spare - 1)
    step = gcd(*(each - first for each in (*rows, last))) or 1
    signs = tuple(rows.get(each, 0) for each in range(first, last + 1, step))
    return Window(len(signs), 2, step, padding - first, max(last - spare, 0)), signs
