"""The layers made so far, and what each ONNX tensor is in terms of them."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from convspec.diagnostics.wording import quoted
from convspec.importer.axis_layout import ArrayShape, AxisLayout
from convspec.importer.draft_layer import FIX_THE_SIZE, DraftLayer, View
from convspec.importer.model import BlockerError, OnnxModel, Operator
from convspec.importer.probing import Probe
from convspec.support.arrays import Array


class Draft:
    def __init__(self, model: OnnxModel, probes: list[Probe]) -> None:
        self.model = model
        self.probes = probes
        self.batches = [probe.shapes[model.inputs[0].name][0] for probe in probes]
        self.layers: list[DraftLayer] = []
        self.views: dict[str, View] = {}
        #: For a tensor that was cut from another and became a layer, its view of that other.
        self.pieces: dict[str, View] = {}
        #: For a tensor made of tokens, their input, and what each possible token has become.
        self.tokens: dict[str, tuple[DraftLayer, Array]] = {}
        #: For the result of an Expand, the tensor that it broadcasts.
        self.expanded: dict[str, str] = {}
        #: For an operator whose view no layers give, why not. It blocks only if they are needed.
        self.unresolved: dict[Operator, BlockerError] = {}
        #: Tensors after a blocker that no layer could hold. What reads them is passed over.
        self.lost: set[str] = set()
        #: The operator that is being translated.
        self.operator: Operator | None = None
        #: Operators that were translated along with an earlier one.
        self.taken: set[Operator] = set()
        self._first_of_size: dict[tuple[ArrayShape, ...], DraftLayer] = {}
        largest = max(prod(shape) for probe in probes for shape in probe.shapes.values())
        self._places = np.arange(largest, dtype=np.min_scalar_type(largest))

    def shapes(self, name: str, layout: AxisLayout | None = None) -> list[ArrayShape]:
        """A tensor's shape at each probe, or that of the layer that has it in this layout."""
        shapes = [probe.shapes[name] for probe in self.probes]
        return [layout.shape(each) for each in shapes] if layout else shapes

    def places(self, shapes: Sequence[ArrayShape]) -> list[Array]:
        """The places of a layer of these shapes, in its own order."""
        return [self._places[: prod(shape)].reshape(shape) for shape in shapes]

    def add(
        self,
        kind: str,
        operator: Operator,
        sources: list[DraftLayer],
        shapes: list[ArrayShape],
        **rest: Any,
    ) -> DraftLayer:
        layer = DraftLayer(kind, operator, sources, shapes, position=len(self.layers), **rest)
        layer.learned = any(name in self.model.parameters for name in operator.inputs)
        self.layers.append(layer)
        if kind not in ("pad", "constant") and not layer.blocker and "dtype" not in layer.options:
            self._first_of_size.setdefault(layer.sizes, layer)
        return layer

    def add_result(
        self,
        kind: str,
        operator: Operator,
        sources: list[DraftLayer],
        layout: AxisLayout | None = None,
        **rest: Any,
    ) -> None:
        """Adds the layer that holds the operator's result in this layout, or else as it is."""
        shapes = self.shapes(operator.output, layout)
        self.bind(operator, self.add(kind, operator, sources, shapes, **rest), layout)

    def copy(
        self, layer: DraftLayer, shapes: list[ArrayShape], options: dict[str, Any]
    ) -> DraftLayer:
        """The same weights on the same source, with other options."""
        weights = {**layer.weights}
        return self.add(
            layer.kind, layer.operator, layer.sources, shapes, options=options, weights=weights
        )

    def view_of(
        self,
        operator: Operator,
        layer: DraftLayer,
        layout: AxisLayout,
        shapes: Sequence[ArrayShape],
    ) -> View:
        """The tensor of these shapes that the layer holds in this layout."""
        pairs = zip(self.places(layer.shapes), shapes, strict=True)
        return View(layer, [layout.restore(places, shape) for places, shape in pairs], operator)

    def bind(
        self,
        operator: Operator,
        layer: DraftLayer,
        layout: AxisLayout | None = None,
        output: int = 0,
    ) -> None:
        """The operator's result is the layer's: in this layout, or else in the same order."""
        if layout:
            view = self.view_of(operator, layer, layout, self.shapes(operator.outputs[output]))
        else:
            view = View(layer, self.places(layer.shapes), operator)
        self.bind_view(operator, view, output)

    def bind_view(self, operator: Operator, view: View, output: int = 0) -> None:
        """The operator's result is this view, give or take axes of size 1."""
        name = operator.outputs[output]
        pairs = zip(view.places, self.shapes(name), strict=True)
        self.views[name] = View(view.layer, [x.reshape(shape) for x, shape in pairs], operator)

    def view(self, operator: Operator, index: int = 0) -> View:
        if operator.inputs[index] not in self.views:
            raise operator.refuse(f"its input {quoted(operator.inputs[index])} is a constant")
        return self.views[operator.inputs[index]]

    def of_size(self, sizes: tuple[ArrayShape, ...]) -> DraftLayer | None:
        """A layer that has these spatial sizes at the probes, for a `like`."""
        return self._first_of_size.get(sizes)

    def dynamic_layers(self) -> list[DraftLayer]:
        """One layer of each size that follows the input's."""
        return [layer for sizes, layer in self._first_of_size.items() if len(set(sizes)) > 1]

    def values(self, operator: Operator, index: int, attribute: str = "") -> list[Any]:
        """An argument at each probe, or Nones. Older opsets hold some as attributes."""
        name = operator.inputs[index] if index < len(operator.inputs) else ""
        if name in self.model.data:
            raise operator.refuse(f"its argument {quoted(name)} is computed from the data")
        if name in self.model.sized:
            return [probe.values[name] for probe in self.probes]
        value = operator.attributes.get(attribute)
        if name:
            stored = name in self.model.stored
            value = self.model.array(name) if stored else self.probes[0].values[name]
        return [None if value is None else np.asarray(value)] * len(self.probes)

    def constant(self, operator: Operator, index: int, attribute: str = "") -> Any:
        first, *others = self.values(operator, index, attribute)
        if not all(other is first or np.array_equal(other, first) for other in others):
            raise operator.refuse("an argument follows the input's size", FIX_THE_SIZE)
        return first
