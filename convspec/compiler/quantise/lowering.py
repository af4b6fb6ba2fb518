"""The model, with QuantizeLinear and DequantizeLinear around each int8 layer.

A runtime fuses each such layer into one integer kernel, and runs them all channels-last.
"""

from collections.abc import Callable, Sequence, Set

import numpy as np

from convspec.backends.onnx import shaping, windowed
from convspec.backends.onnx.lower import lower_node
from convspec.backends.onnx.model import Model, finish
from convspec.backends.onnx.terms import Tensor, vector
from convspec.compiler.quantise.calibration import Calibration
from convspec.compiler.quantise.emitter import Int8Emitter
from convspec.compiler.quantise.filters import Filters, scaling
from convspec.compiler.quantise.forms import (
    channels_first,
    channels_last,
    is_repetition,
    other_form,
    repeated,
)
from convspec.compiler.quantise.grids import Grid
from convspec.compiler.quantise.layers import FusedLayer, function_of, spare_channels
from convspec.compiler.quantise.ranges import TOP
from convspec.compiler.quantise.rounding import Rounded, round_scaling
from convspec.graph import Node, ops
from convspec.support.arrays import Array, per_channel

_GATE = Grid(1 / TOP, 0, np.ones(1))
#: Beyond ±6.5, the sigmoid rounds to the lowest or the highest code.
_BEFORE_SIGMOID = Grid(6.5 / 127, 128, np.ones(1))


def lower_plan(
    calibration: Calibration,
    in_int8: Set[FusedLayer],
    opset: int,
    batch: int | None,
    reformed: Set[FusedLayer] = frozenset(),
) -> tuple[Model, list[FusedLayer | None]]:
    """The model, and the layer that each of its nodes computes; a conversion has none. Those that
    are `reformed` take their other form, if they have one."""
    emit = Int8Emitter(calibration.graph, opset, batch)
    lowering = _Lowering(calibration, in_int8, reformed, emit)
    model = lowering.model()
    return model, [lowering.causes.get(number) for number in range(len(emit.nodes))]


class _Lowering:
    """A tensor is `plain`, or `coded`: rounded to its grid, and divided by its factors. Each is
    made from the other when it is first needed."""

    def __init__(
        self,
        calibration: Calibration,
        in_int8: Set[FusedLayer],
        reformed: Set[FusedLayer],
        emit: Int8Emitter,
    ) -> None:
        self.calibration, self.graph, self.grids = calibration, calibration.graph, calibration.grids
        self.in_int8, self.reformed, self.emit = in_int8, reformed, emit
        self.plain = {node: name for name, node in self.graph.inputs.items()}
        self.coded: dict[Node, str] = {}
        self.causes: dict[int, FusedLayer] = {}
        self.read_coded = {source for layer in in_int8 for source in layer.operands}

    def model(self) -> Model:
        for layer in self.calibration.layers:
            self.emit.layer = layer.name
            names = self._names(layer, self._coded if layer in self.in_int8 else self._plain)
            first = len(self.emit.nodes)
            if layer not in self.in_int8:
                self.plain[layer.result] = self._as_written(layer.nodes, names)
            elif isinstance(layer.node.op, ops.Linear) and layer.result not in self.read_coded:
                # This kernel alone can give floats, and scores then lose nothing to rounding.
                y = self._linear(layer, names[0], np.ones(1))
                self.plain[layer.result] = self._as_written(layer.nodes[1:], [y])
            else:
                self.coded[layer.result] = self._in_int8(layer, names)
            self.causes |= dict.fromkeys(range(first, len(self.emit.nodes)), layer)
        outputs = {node: self._plain(node) for node in self.graph.outputs.values()}
        return finish(self.emit, self.graph, outputs, self.graph.outputs)

    def _plain(self, node: Node) -> str:
        # The Mul also keeps onnxruntime from quantising a float layer between two int8 ones.
        if node not in self.plain:
            factors = per_channel(self.grids[node].factors, len(node.shape) + 1)
            self.plain[node] = self.emit("Mul", self.coded[node], factors)
        return self.plain[node]

    def _coded(self, node: Node) -> str:
        if node not in self.coded:
            grid, x = self.grids[node], self.plain[node]
            if (grid.factors != 1).any():
                x = self.emit("Mul", x, per_channel(1 / grid.factors, len(node.shape) + 1))
            self.coded[node] = self.emit.rounded(x, grid)
        return self.coded[node]

    def _for_size(self, node: Node) -> str:
        return self.plain.get(node) or self.coded[node]

    def _names(self, layer: FusedLayer, held_as: Callable[[Node], str]) -> list[str]:
        """The operands in the order written, and then any input that gives only a size."""
        count = len(layer.operands)
        names = [*map(held_as, layer.inputs[:count]), *map(self._for_size, layer.inputs[count:])]
        self.emit.shaped_like |= zip(names, layer.inputs, strict=True)
        return names

    def _as_written(self, nodes: Sequence[Node], names: list[str]) -> str:
        for node in nodes:
            names = [lower_node(node, names, self.calibration.float_weights, self.emit)]
        return names[0]

    def _in_int8(self, layer: FusedLayer, names: list[str]) -> str:
        x, op = names[0], layer.node.op
        if isinstance(op, ops.Linear):
            return self._result(layer, self._linear(layer, x, self.grids[layer.result].factors))
        if isinstance(op, ops.ConvTranspose):
            return self._laid_out(layer, self._convolution(layer, x))
        if layer.kind == "filter":
            return self._convolution(layer, x)
        if layer.kind == "gated":
            return self._result(layer, self.emit("Mul", x, self._gate(layer, x)))
        if isinstance(op, ops.Flatten):
            return self._result(layer, self.emit.reshape(x, 0, layer.node.shape[0]))
        if layer in self.reformed and is_repetition(layer):
            grid = self.grids[layer.result]
            return self.emit.decoded(
                repeated(self.emit, self.emit.codes(x, grid), layer.node), grid
            )
        if isinstance(op, ops.Reshape):
            return self._reshaped(layer, x)
        y = self._as_written([layer.node], names)
        is_done = layer.kind == "copy" and y in self.emit.grids
        return y if is_done else self._result(layer, y)

    def _result(self, layer: FusedLayer, y: str) -> str:
        y = self.emit("Relu", y) if layer.is_rectified else y
        return self.emit.rounded(y, self.grids[layer.result])

    def _linear(self, layer: FusedLayer, x: str, factors: Array) -> str:
        _, rounded = self.calibration.rounded(layer)
        stored = self._stored(layer.name, rounded, self.grids[layer.operands[0]], factors)
        return self.emit("Gemm", x, *stored, transB=1)

    def _convolution(self, layer: FusedLayer, x: str) -> str:
        emit, (source,), op = self.emit, layer.operands, layer.node.op
        (filters, _), read = self.calibration.rounded(layer), self.grids[source]
        if spare := spare_channels(layer):
            pads = np.zeros((2, len(source.shape) + 1), np.int64)
            pads[1, 1] = spare
            x = emit("Pad", x, pads.ravel(), np.inf)  # The top code stands for one.
        if layer in self.reformed and (form := other_form(layer, filters)):
            x = emit.decoded(form.before(emit, emit.codes(x, read), read.zero), read)
            y = self._convolved(layer, x, form.filters, [w.padding for w in form.filters.windows])
            grid = self.grids[layer.result]
            return emit.decoded(form.after(emit, emit.codes(y, grid)), grid)
        amounts = windowed.padding(emit, Tensor(x, source.dims), filters.windows)
        mode = op.padding_mode if isinstance(op, ops.Conv) else "zeros"
        is_fixed = all(isinstance(each, int) for pair in amounts for each in pair)
        if any(map(any, amounts)) and (mode != "zeros" or not is_fixed):
            x = emit.rounded(shaping.pad(emit, Tensor(x, source.dims), amounts, mode), read)
            amounts = [(0, 0)] * len(amounts)
        return self._convolved(layer, x, filters, amounts)

    def _convolved(self, layer: FusedLayer, x: str, filters: Filters, amounts: shaping.Pads) -> str:
        rounded = self.calibration.rounded(layer)[1]._replace(weight=filters.weight)
        factors = filters.for_each_phase(self.grids[layer.result].factors)
        stored = self._stored(layer.name, rounded, self.grids[layer.operands[0]], factors)
        attributes = windowed.attributes(filters.windows, amounts)
        return self._result(
            layer, self.emit("Conv", x, *stored, group=filters.groups, **attributes)
        )

    def _stored(self, name: str, rounded: Rounded, read: Grid, factors: Array) -> tuple[str, str]:
        """The weight and the bias, for a result that has these factors."""
        emit = self.emit
        scales = (rounded.units / factors / read.scale).astype(np.float32)
        weight = emit.constant(rounded.weight, f"{name}.weight")
        bias = emit.constant(rounded.bias, f"{name}.bias")
        return (
            emit("DequantizeLinear", weight, scales, np.zeros(len(scales), np.int8), axis=0),
            emit("DequantizeLinear", bias, scales * np.float32(read.scale), axis=0),
        )

    def _gate(self, layer: FusedLayer, x: str) -> str:
        """A depthwise convolution undoes the factors, and its saturation is the hard sigmoid."""
        is_hard, read = function_of(layer.node) == "hard_swish", self.grids[layer.operands[0]]
        filters = scaling(layer.node, *((1 / 6, 1 / 2) if is_hard else (1, 0)))
        stored = self._stored(f"{layer.name}.gate", round_scaling(filters, read), read, np.ones(1))
        kernel = [1] * len(filters.windows)
        y = self.emit("Conv", x, *stored, group=filters.groups, kernel_shape=kernel)
        if not is_hard:
            y = self.emit("Sigmoid", self.emit.rounded(y, _BEFORE_SIGMOID))
        return self.emit.rounded(y, _GATE)

    def _reshaped(self, layer: FusedLayer, x: str) -> str:
        """It keeps its channels, so it is free while they are last."""
        emit, grid, (channels, *sizes) = self.emit, self.grids[layer.result], layer.node.shape
        y = channels_last(emit, emit.codes(x, grid), len(layer.operands[0].spatial_shape))
        y = channels_first(emit, emit.reshape(y, 0, *sizes, channels), len(sizes))
        return emit.decoded(y, grid)

    def _laid_out(self, layer: FusedLayer, patches: str) -> str:
        """A transposed convolution's patches, side by side. With channels last, that moves whole
        rows, and the two outer transposes cancel with the runtime's own."""
        emit, node, grid = self.emit, layer.node, self.grids[layer.result]
        filters, _ = self.calibration.rounded(layer)
        rank, (*leading, last) = len(filters.phases), filters.phases

        def moved(op_type: str, x: str, *inputs: object, **attributes: object) -> str:
            return emit.rounded(emit(op_type, x, *inputs, **attributes), grid)

        y = emit.rounded(channels_last(emit, patches, rank), grid)
        y = moved("Reshape", y, [0] * (rank + 1) + [*leading, last * node.shape[0]])
        order = (axis for index in range(1, rank + 1) for axis in (index, index + rank))
        y = moved("Transpose", y, perm=(0, *order)) if rank > 1 else y
        # Each axis takes in its phases. A 0 keeps a size, whatever that is at run time.
        y = moved("Reshape", y, [0] * (2 * rank - 1) + [-1, node.shape[0]])
        for axis in range(1, 2 * rank - 1, 2):
            y = moved("Reshape", y, [0] * axis + [-1, 1] + [0] * (2 * rank - 1 - axis))
        y = moved("Squeeze", y, [*range(2, 2 * rank - 1, 2)]) if rank > 1 else y
        if stops := self._stops(node, filters):
            y = moved("Slice", y, [*filters.crop], stops, [*range(1, rank + 1)])
        return emit.rounded(channels_first(emit, y, rank), grid)

    def _stops(self, node: Node, filters: Filters) -> str | None:
        """Where to cut the patches off, unless all of them are wanted."""
        if len(node.inputs) > 1:
            like = Tensor(self._for_size(node.inputs[1]), node.inputs[1].dims)
            sizes = zip(like.spatial(self.emit), filters.crop, strict=True)
            return vector(self.emit, [size + crop for size, crop in sizes])
        axes = zip(filters.windows, node.inputs[0].shape[1:], filters.phases, strict=True)
        laid = [window.output(size) * phase for window, size, phase in axes]
        excess = np.subtract(laid, node.shape[1:]) - filters.crop
        if not excess.any() and not any(filters.crop):
            return None
        return self.emit.constant([-each or 2**62 for each in excess.tolist()])
