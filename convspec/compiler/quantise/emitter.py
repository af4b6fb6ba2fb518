"""The emitter for int8 models. It lets the float lowering work on rounded tensors too."""

from typing import Any

import numpy as np

from convspec.arithmetic.formula import Formula
from convspec.arithmetic.size import Size
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.terms import Term, vector
from convspec.compiler.quantise.grids import Grid
from convspec.compiler.quantise.ranges import TOP
from convspec.graph import Graph, Node, ops


class Int8Emitter(Emitter):
    """For a Pad or a Shape of a rounded tensor, onnxruntime would turn all of it into floats, and
    OpenVINO gives wrong numbers. So it is the codes that are padded, and a shape is worked out
    from the inputs' sizes."""

    def __init__(self, graph: Graph, opset: int, batch: int | None) -> None:
        super().__init__(opset, [*graph.inputs, *graph.outputs], batch)
        self.graph = graph
        self.grids: dict[str, Grid] = {}
        #: The node whose shape each tensor has, where that is known.
        self.shaped_like: dict[str, Node] = {}
        # A fractional scale is rounded in floating point, which no formula follows at every size.
        self._inexact: set[Node] = set()
        for node in graph.live:
            scales = node.op.scale or () if isinstance(node.op, ops.Resize) else ()
            if any(each % 1 for each in scales) or not self._inexact.isdisjoint(node.inputs):
                self._inexact.add(node)

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        if op_type == "Pad" and (grid := self.grids.get(inputs[0])):
            value = inputs[2] if len(inputs) > 2 else 0
            fill = np.uint8(np.clip(np.rint(value / grid.scale) + grid.zero, 0, TOP))
            codes = self("Pad", self.codes(inputs[0], grid), inputs[1], fill, **attributes)
            return self.decoded(codes, grid)
        if op_type == "GlobalMaxPool" and inputs[0] in self.grids:
            # It has no integer kernel, but a MaxPool of a known size does.
            source = self.shaped_like[inputs[0]]
            if not source.dynamic:
                return self("MaxPool", inputs[0], kernel_shape=source.spatial_shape)
        if op_type == "Shape" and (node := self.shaped_like.get(inputs[0])) and self._follows(node):
            batch = self._input_size(next(iter(self.graph.inputs)), 0)
            return vector(self, [batch, *map(self._size, node.dims)])
        return super().__call__(op_type, *inputs, **attributes)

    def rounded(self, x: str, grid: Grid) -> str:
        return x if self.grids.get(x) is grid else self.decoded(self.codes(x, grid), grid)

    def codes(self, x: str, grid: Grid) -> str:
        return self("QuantizeLinear", x, np.float32(grid.scale), np.uint8(grid.zero))

    def decoded(self, codes: str, grid: Grid) -> str:
        x = self("DequantizeLinear", codes, np.float32(grid.scale), np.uint8(grid.zero))
        self.grids[x] = grid
        return x

    def _follows(self, node: Node) -> bool:
        """Whether each size follows one axis at most."""
        return node not in self._inexact and all(len(_dynamic(size)) <= 1 for size in node.dims)

    def _size(self, size: Size) -> Term | int:
        return self._evaluated(*_dynamic(size)) if size.dynamic else size.value

    def _evaluated(self, formula: Formula) -> Term:
        name, axis = next(
            (name, axis)
            for name, node in self.graph.inputs.items()
            for axis, size in enumerate(node.dims, 1)
            if size.along(formula.axis)
        )
        first, *others = [*map(self._evaluated, formula.terms)] or [self._input_size(name, axis)]
        total = sum(others, first)
        for factor, shift, divisor in formula.divisions:
            total = (total * factor + shift) // divisor
        return total * formula.scale + formula.offset

    def _input_size(self, name: str, axis: int) -> Term:
        shape = self.once(("input shape", name), lambda: Emitter.__call__(self, "Shape", name))
        return Term(self, self.once((shape, axis), lambda: self("Gather", shape, [axis])))


def _dynamic(size: Size) -> list[Formula]:
    return [formula for formula in size.formulas if formula.axis.dynamic]
