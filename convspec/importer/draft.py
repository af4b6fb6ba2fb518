"""The layers made so far, and what each ONNX tensor is in terms of them."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from convspec.diagnostics.wording import quoted
from convspec.importer.layer import FIX_THE_SIZE, Layer, View
from convspec.importer.probing import Probe, Shape
from convspec.importer.source import Operator, Source
from convspec.support.arrays import Array


class Draft:
    def __init__(self, source: Source, probes: list[Probe]) -> None:
        self.source = source
        self.probes = probes
        self.layers: list[Layer] = []
        self.views: dict[str, View] = {}
        #: What `layouts.find` has answered, by tensor and by whether channels are last.
        self.found: dict[tuple[str, bool], Layer | None] = {}
        #: For a tensor whose moved values became a layer, the view that it was before.
        self.pieces: dict[str, View] = {}
        #: For a tensor made of tokens, their input, and what each possible token has become.
        self.tokens: dict[str, tuple[Layer, Array]] = {}
        #: For the result of an Expand, the tensor that it broadcasts.
        self.expanded: dict[str, str] = {}
        #: Operators that were translated along with an earlier one.
        self.taken: set[Operator] = set()
        self._first_of_size: dict[tuple[Shape, ...], Layer] = {}
        largest = max(prod(shape) for probe in probes for shape in probe.shapes.values())
        self._places = np.arange(largest, dtype=np.min_scalar_type(largest))

    def shapes(self, name: str, last: bool = False) -> list[Shape]:
        """A tensor's shape at each probe. With `last`, its last axis is moved to the channels."""
        shapes = [probe.shapes[name] for probe in self.probes]
        return [(each[0], each[-1], *each[1:-1]) for each in shapes] if last else shapes

    def places(self, shapes: Sequence[Shape]) -> list[Array]:
        return [self._places[: prod(shape)].reshape(shape) for shape in shapes]

    def add(
        self, kind: str, operator: Operator, sources: list[Layer], shapes: list[Shape], **rest: Any
    ) -> Layer:
        layer = Layer(kind, operator, sources, shapes, position=len(self.layers), **rest)
        self.layers.append(layer)
        if kind != "pad" and not layer.refusal and layer.options.get("dtype") is None:
            self._first_of_size.setdefault(layer.sizes, layer)
        return layer

    def copy(self, layer: Layer, shapes: list[Shape], options: dict[str, Any]) -> Layer:
        """The same weights on the same source, with other options."""
        weights = {**layer.weights}
        return self.add(
            layer.kind, layer.operator, layer.sources, shapes, options=options, weights=weights
        )

    def bind(self, operator: Operator, layer: Layer, last: bool = False, output: int = 0) -> None:
        """The operator's result is the layer's, give or take axes of size 1."""
        name, places = operator.outputs[output], self.places(layer.shapes)
        places = [np.moveaxis(each, 1, -1) for each in places] if last else places
        shaped = [
            each.reshape(shape) for each, shape in zip(places, self.shapes(name), strict=True)
        ]
        self.views[name] = View(layer, shaped, operator)

    def view(self, operator: Operator, index: int = 0) -> View:
        if operator.inputs[index] not in self.views:
            raise operator.refuse(f"its input {quoted(operator.inputs[index])} is a constant")
        return self.views[operator.inputs[index]]

    def of_size(self, sizes: tuple[Shape, ...]) -> Layer | None:
        """A layer that has these spatial sizes at the probes, for a `like`."""
        return self._first_of_size.get(sizes)

    def values(self, operator: Operator, index: int, attribute: str = "") -> list[Any]:
        """An argument at each probe, or Nones. Older opsets hold some as attributes."""
        name = operator.inputs[index] if index < len(operator.inputs) else ""
        if name in self.source.data:
            raise operator.refuse(f"its argument {quoted(name)} is computed from the data")
        if name in self.source.sized:
            return [probe.values[name] for probe in self.probes]
        value = operator.attributes.get(attribute)
        if name:
            stored = name in self.source.stored
            value = self.source.array(name) if stored else self.probes[0].values[name]
        return [None if value is None else np.asarray(value)] * len(self.probes)

    def constant(self, operator: Operator, index: int, attribute: str = "") -> Any:
        first, *others = self.values(operator, index, attribute)
        if not all(other is first or np.array_equal(other, first) for other in others):
            raise operator.refuse("an argument follows the input's size", FIX_THE_SIZE)
        return first
