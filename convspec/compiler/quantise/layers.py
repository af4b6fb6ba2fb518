"""Which nodes have an int8 form, and how each kind treats its channels."""

from dataclasses import dataclass
from math import inf
from typing import Literal

import numpy as np

from convspec.graph import Graph, Node, ops
from convspec.graph.ops import Scaling
from convspec.graph.rebuilding import sole_reader
from convspec.support.arrays import Array

#: What a layer does to a tensor that is held with a factor on each channel:
#:   filter   takes the factors into its weights
#:   copy     moves codes, and changes none
#:   linear   passes each factor on: a sum, an average or a leaky ReLU
#:   product  passes on the factors of one operand; the other, its gate, must have none
#:   excite   is a product whose gate is its own, and so can turn any factors into any others
#:   gated    is x * gate(x), as SiLU is; the factors are undone for the gate alone
#:   float    has no int8 form
Kind = Literal["filter", "copy", "linear", "product", "excite", "gated", "float"]

#: Activations that saturation performs, with their largest values.
_RECTIFIERS = {"relu": inf, "relu6": 6.0}
_GATES = ("sigmoid", "hard_sigmoid")
#: The fast kernels read channels in fours.
CHANNEL_GROUP = 4


@dataclass(frozen=True, eq=False)
class FusedLayer:
    """A node, with the ReLU after it, and with an input's `mean` and `std` before it."""

    node: Node
    kind: Kind
    before: Node | None = None
    after: Node | None = None

    @property
    def nodes(self) -> list[Node]:
        return [each for each in (self.before, self.node, self.after) if each]

    @property
    def result(self) -> Node:
        return self.after or self.node

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.before or self.node).inputs

    @property
    def operands(self) -> tuple[Node, ...]:
        """A product's gate comes last."""
        if self.kind in ("product", "excite"):
            return tuple(sorted(self.node.operands, key=_fitness_as_gate))
        return (self.before or self.node).operands

    @property
    def name(self) -> str:
        return self.node.scope.path

    @property
    def is_rectified(self) -> bool:
        return function_of(self.result) in _RECTIFIERS

    @property
    def ceiling(self) -> float:
        """The value at which the result must saturate."""
        return _RECTIFIERS.get(function_of(self.result), inf)


def layers_of(graph: Graph) -> list[FusedLayer]:
    """Every live node but the inputs, in an order in which they can run."""
    layers: list[FusedLayer] = []
    fused: set[Node | None] = set()
    for node in graph.live:
        if node in fused or isinstance(node.op, ops.Input):
            continue
        kind, reader = _kind(graph, node), sole_reader(graph, node)
        can_saturate = kind == "filter" or (kind == "linear" and len(node.operands) > 1)
        is_rectified = reader and function_of(reader) in _RECTIFIERS and not function_of(node)
        layer = FusedLayer(
            node,
            kind,
            _scaling_of_pixels(graph, node),
            reader if can_saturate and is_rectified else None,
        )
        fused |= {layer.before, layer.after}
        layers.append(layer)
    return [layer for layer in layers if layer.node not in fused]


def spare_channels(layer: FusedLayer) -> int:
    """How many channels of ones fill an input up for the convolution that reads it."""
    op, source = layer.node.op, layer.operands[0]
    is_stem = isinstance(op, ops.Conv) and op.groups == 1 and isinstance(source.op, ops.Input)
    # Along one axis a window's values lie together, and the plain kernel is the faster.
    return -source.shape[0] % CHANNEL_GROUP if is_stem and len(source.shape) > 2 else 0


def _scaling_of_pixels(graph: Graph, node: Node) -> Node | None:
    """Read before `mean` and `std`, 8-bit pixels need no rounding. A spare channel then carries
    the mean, which must not reach the padding. A signal far from zero is better read after."""
    if not isinstance(node.op, ops.Conv) or node.op.groups > 1:
        return None
    (source,) = node.operands
    if not isinstance(source.op, ops.Normalize) or not sole_reader(graph, source):
        return None
    distances = np.divide(source.op.mean, source.op.std)
    has_room = spare_channels(FusedLayer(node, "filter", source))
    return source if has_room and 0 <= distances.min() <= distances.max() <= 4 else None


def function_of(node: Node) -> str:
    """An activation's name, or nothing."""
    return node.op.function if isinstance(node.op, ops.Activation) else ""


def has_channels(node: Node) -> bool:
    """Whether the tensor holds floats, in as many channels at every size of input."""
    return node.dtype == "float32" and not node.dims[0].dynamic


def channel_links(layer: FusedLayer) -> list[tuple[Node, Array, Array]]:
    """For a layer that passes factors on: each operand, channels of it, and the channels of the
    result that they become."""
    op, source = layer.node.op, layer.operands[0]
    theirs, ours = np.arange(source.shape[0]), np.arange(layer.result.shape[0])
    match op:
        case ops.Concat(axis=0):
            parts = np.split(ours, np.cumsum([each.shape[0] for each in layer.operands])[:-1])
            return [
                (each, np.arange(len(part)), part)
                for each, part in zip(layer.operands, parts, strict=True)
            ]
        case ops.Slice():
            return [(source, theirs[op.start : op.stop], ours)]
        case ops.ChannelShuffle():
            return [(source, theirs.reshape(op.groups, -1).T.ravel(), ours)]
        case ops.Flatten() | ops.PixelUnshuffle():
            return [(source, theirs.repeat(len(ours) // len(theirs)), ours)]
        case ops.PixelShuffle():
            return [(source, theirs, ours.repeat(len(theirs) // len(ours)))]
    passed_on = layer.operands[:1] if layer.kind == "product" else layer.operands
    return [(each, ours, ours) for each in passed_on]


def _kind(graph: Graph, node: Node) -> Kind:
    if not node.operands or not all(map(has_channels, (node, *node.operands))):
        return "float"
    op, function, is_map = node.op, function_of(node), len(node.shape) > 1
    match op:
        case ops.Conv() | ops.Linear():
            return "filter"
        case ops.ConvTranspose() if op.groups == 1:
            return "filter"
        case ops.Pool() | ops.AdaptivePool():
            keeps_all = isinstance(op, ops.AdaptivePool) and node.dims == node.operands[0].dims
            return "copy" if op.reduce == "max" or keeps_all else "linear"
        case ops.Resize() if op.mode != "cubic":
            return "copy" if op.mode == "nearest" else "linear"
        case ops.Concat() | ops.Slice(axis=0):
            return "copy"
        case ops.Reshape() if is_map and not node.dynamic and len(node.inputs) == 1:
            source = node.operands[0]
            return "copy" if source.spatial_shape and source.shape[0] == node.shape[0] else "float"
        case ops.Pad() if op.mode != "zeros" or op.value == 0:
            return "copy"
        case ops.Flatten() | ops.Crop() | ops.ChannelShuffle():
            return "copy"
        case ops.PixelShuffle() | ops.PixelUnshuffle():
            return "copy"
        case ops.Elementwise() if len(node.operands) == 2:
            source, gate = sorted(node.operands, key=_fitness_as_gate)
            is_whole = source.shape[0] == gate.shape[0]
            if op.operation == "add" and is_whole:
                return "linear"
            if op.operation == "mul" and source.shape[0] == node.shape[0]:
                is_own = is_whole and function_of(gate) in _GATES and sole_reader(graph, gate)
                return "excite" if is_own else "product"
    is_scaling = isinstance(op, Scaling) and not isinstance(op, ops.Normalize)
    if is_map and (is_scaling or function in _RECTIFIERS):
        return "filter"
    if is_map and function in ("silu", "hard_swish"):
        return "gated"
    return "linear" if function == "leaky_relu" else "float"


def _fitness_as_gate(node: Node) -> tuple[int, bool]:
    return -node.size, function_of(node) in _GATES
