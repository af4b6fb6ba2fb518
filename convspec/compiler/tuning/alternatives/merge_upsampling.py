"""An upsampling and the convolution after it, merged into one transposed convolution.

Decoders double a map, join it to a skip connection and convolve both, with nothing non-linear in
between. Merged, a 3×3 kernel reads 2×2 of the small map's positions, and neither the doubled map
nor the join is ever made:

    conv(concat(skip, up(x)))  =  conv(skip) + conv_transpose(ones) + conv_transpose(x)

The upsampling's bias is absent from the padding, so it is the weight of a channel of ones.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from convspec.arithmetic.window import Window
from convspec.compiler.tuning.alternatives.alternative import Alternative
from convspec.compiler.tuning.geometry import (
    is_fixed,
    repeat_factors,
    tensors_read,
    tiles_its_output,
)
from convspec.graph import Graph, Node, Parameter, ops
from convspec.graph.rebuilding import new_node
from convspec.support.arrays import Array, array_of
from convspec.weights.derived import DerivedWeights

#: The fast int8 kernels read channels in fours.
_INT8_ONES = 4


def merge_upsampling(
    graph: Graph, conv: Node, weights: DerivedWeights, in_int8: bool = False
) -> Iterator[Alternative]:
    op = conv.op
    if not isinstance(op, ops.Conv) or op.groups > 1 or op.padding_mode != "zeros":
        return
    if any(w.stride > 1 or w.dilation > 1 or max(w.padding) >= w.kernel for w in op.windows):
        return

    def is_read_once(node: Node) -> bool:
        reads = [each for reader in graph.readers[node] for each in tensors_read(reader)]
        return is_fixed(node) and reads.count(node) == 1 and node not in graph.outputs.values()

    if not is_read_once(source := conv.inputs[0]):
        return
    is_joined = source.op == ops.Concat()
    parts = source.inputs if is_joined else (source,)
    for up in parts:
        # In float and with no join, a nearest upsampling is already free on phases.
        if is_read_once(up) and max(_factors(up)) > 1 and (in_int8 or is_joined or up.macs):
            replaced = (up, source, conv) if is_joined else (up, conv)
            nodes = _Merger(conv, op, parts, up, weights, in_int8).nodes
            yield Alternative(replaced, tuple(nodes), ", merged with the upsampling before it")
            return


def _factors(node: Node) -> tuple[int, ...]:
    """Ones, unless the node gives each position a patch of its own."""
    op = node.op
    if isinstance(op, ops.ConvTranspose) and op.groups == 1 and tiles_its_output(node):
        return op.weight.shape[2:]
    return repeat_factors(node) or (1,)


class _Merger:
    """Makes the `nodes`. `parts` are what the convolution reads, and `up` is one of them."""

    def __init__(
        self,
        conv: Node,
        op: ops.Conv,
        parts: tuple[Node, ...],
        up: Node,
        weights: DerivedWeights,
        in_int8: bool,
    ) -> None:
        self.conv, self.op, self.up, self.weights = conv, op, up, weights
        self.nodes: list[Node] = []
        first = sum(each.shape[0] for each in parts[: parts.index(up)])
        #: The convolution's input channels that come from the upsampling.
        self.channels = slice(first, first + up.shape[0])
        small, skips = up.inputs[0], [each for each in parts if each is not up]
        total = self._convolved(skips) if skips else None
        patches: Callable[[], Array] = self._patches
        if isinstance(up.op, ops.ConvTranspose) and (bias := up.op.bias):
            if in_int8:
                # A term of its own would cost a shuffle and a sum, so the ones join the small map.
                small = self._add(ops.Concat(), small, self._stored_ones(small))
                patches = partial(self._patches_with, bias)
            else:
                total = self._plus(total, self._ones_like(small), partial(self._of, bias), None)
        self._plus(total, small, patches, op.bias)

    def _add(self, op: ops.Op, *inputs: Node) -> Node:
        self.nodes.append(new_node(op, inputs, self.conv.scope))
        return self.nodes[-1]

    def _kernel(self, shape: tuple[int, ...], compute: Callable[[], Array]) -> Parameter:
        """Its values are kept, since every round of the search may want them."""
        return self.weights.add(f"{self.conv.scope.path}.weight", shape, "kernel", cache(compute))

    def _convolved(self, skips: list[Node]) -> Node:
        """The convolution of the other channels."""
        source = self._add(ops.Concat(), *skips) if len(skips) > 1 else skips[0]
        filters, _, *kernel = self.op.weight.shape
        weight = self._kernel(
            (filters, source.shape[0], *kernel),
            lambda: np.delete(array_of(self.op.weight, self.weights), self.channels, axis=1),
        )
        return self._add(replace(self.op, weight=weight, bias=None), source)

    def _ones_like(self, source: Node) -> Node:
        """One channel of ones. A convolution makes it without leaving the blocked layout."""
        channels, *sizes = source.shape
        shape = (1, channels, *[1] * len(sizes))
        zeros = self._kernel(shape, lambda: np.zeros(shape, np.float32))
        name = f"{self.conv.scope.path}.bias"
        one = self.weights.add(name, (1,), "bias", lambda: np.ones(1, np.float32))
        return self._add(ops.Conv((Window(1),) * len(sizes), 1, zeros, one), source)

    def _stored_ones(self, source: Node) -> Node:
        shape = (_INT8_ONES, *source.spatial_shape)
        return self._add(
            ops.Constant(self._kernel(shape, lambda: np.ones(shape, np.float32))), source
        )

    def _plus(
        self, total: Node | None, source: Node, patches: Callable[[], Array], bias: Parameter | None
    ) -> Node:
        """The total so far, plus the convolution of `source` upsampled by these patches."""
        windows = tuple(
            Window(
                factor + w.kernel - 1, factor, 1, w.kernel - 1 - w.before, w.kernel - 1 - w.after
            )
            for w, factor in zip(self.op.windows, _factors(self.up), strict=True)
        )
        shape = (source.shape[0], self.conv.shape[0], *(each.kernel for each in windows))
        weight = self._kernel(shape, lambda: self._composed(patches(), shape))
        term = self._add(ops.ConvTranspose(windows, (0,) * len(windows), 1, weight, bias), source)
        return self._add(ops.Elementwise("add"), total, term) if total else term

    def _patches(self) -> Array:
        """The upsampling as a transposed convolution's weight: [inputs, outputs, *factors]."""
        if isinstance(self.up.op, ops.ConvTranspose):
            return array_of(self.up.op.weight, self.weights)
        return self._repeating(np.eye(self.up.shape[0], dtype=np.float32))

    def _of(self, bias: Parameter) -> Array:
        """The patch of a channel of ones."""
        return self._repeating(self.weights[bias.name][None])

    def _patches_with(self, bias: Parameter) -> Array:
        return np.vstack([self._patches(), *[self._of(bias) / _INT8_ONES] * _INT8_ONES])

    def _repeating(self, matrix: Array) -> Array:
        return np.multiply.outer(matrix, np.ones(_factors(self.up), np.float32))

    def _composed(self, patches: Array, shape: tuple[int, ...]) -> Array:
        """Each tap of the convolution adds a shifted copy of the patches, mixed by its filters."""
        filters = np.flip(array_of(self.op.weight, self.weights), tuple(range(2, len(shape))))
        patches = np.ascontiguousarray(np.moveaxis(patches, 1, -1), np.float32)
        total = np.zeros((shape[0], *shape[2:], shape[1]), np.float32)
        for tap in np.ndindex(filters.shape[2:]):
            place = [slice(at, at + each) for at, each in zip(tap, _factors(self.up), strict=True)]
            mix = np.ascontiguousarray(filters[:, self.channels, *tap].T, np.float32)
            total[:, *place] += np.tensordot(patches, mix, 1)
        return np.ascontiguousarray(np.moveaxis(total, -1, 1))
