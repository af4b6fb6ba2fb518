"""Comparing the spec, as it will be written, with the model that it came from."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from convspec import diagnostics
from convspec.backends.numpy import Interpreter
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import quoted, shape_text
from convspec.graph import Graph, Node
from convspec.importer.layer import FIX_THE_SIZE, Layer
from convspec.importer.probing import Shape
from convspec.importer.source import Source
from convspec.importer.translating import Translation
from convspec.language.document import Overrides
from convspec.network import Network
from convspec.runtime.comparing import TOLERANCE, difference
from convspec.support.arrays import Array, Weights
from convspec.support.capacity import need_memory
from convspec.weights.initialise import random_inputs
from convspec.weights.matching import match

#: An output can be nearly deaf to the early layers, so some tensors inside are compared too.
_INNER_TENSORS = 32
_INNER_TOLERANCE = 10 * TOLERANCE


class Comparison(NamedTuple):
    """The largest difference of an output, as a share of its largest value, at one input shape."""

    shape: Shape
    difference: float


class Checker:
    """`paths` gives the spec's name for each layer, inputs included."""

    def __init__(
        self, source: Source, translation: Translation, paths: Mapping[Layer, str]
    ) -> None:
        self.source = source
        self.translation = translation
        self.paths = paths
        views = translation.views
        inner = {
            view.layer: name
            for name, view in reversed(views.items())
            if view.layer in paths and view.layer.kind != "input"
        }
        ordered = [inner[layer] for layer in translation.layers if layer in inner]
        self.inner = ordered[:: len(ordered) // _INNER_TENSORS + 1]
        self.engine = source.engine(self.inner)

    def compare(self, spec: diagnostics.Source, weights: Weights, probe: int) -> Comparison:
        layers = [layer for layer in self.translation.layers if layer.kind == "input"]
        shapes = {self.paths[layer]: layer.shapes[probe][1:] for layer in layers}
        graph = _graph(spec, shapes if probe else {})
        batch, shape = layers[0].shapes[probe][0], layers[0].shapes[probe][1:]
        compared = [self.translation.views[name] for name in [*self.inner, *self.source.outputs]]
        need_memory(8 * sum(prod(view.layer.shapes[probe]) for view in compared), "verifying")
        inputs = random_inputs(graph, batch, np.random.default_rng(probe))
        feeds = {}
        for each, layer in zip(self.engine.session.get_inputs(), layers, strict=True):
            array, tokens = inputs[self.paths[layer]], "dtype" in layer.options
            if self.translation.channels_last and not tokens:
                array = np.moveaxis(array, 1, -1)
            feeds[each.name] = np.ascontiguousarray(
                array, "int32" if "int32" in each.type else None
            )
        weights = match(graph, weights, str(self.source.path))
        expected = self.engine(feeds)
        if any(np.isnan(expected[name]).any() for name in self.source.outputs):
            raise error("bad-model", f"{self.source.path} gives NaN, so it cannot be compared")
        nodes = {scope.path: scope.output for scope in graph.root.walk()}
        inner = {nodes[self.paths[self.translation.views[name].layer]]: name for name in self.inner}
        outputs = dict(zip(self.source.outputs, graph.outputs.values(), strict=True))
        worst = 0.0
        for node, value in Interpreter(graph, weights).trace(inputs):
            if name := inner.get(node):
                places = self.translation.views[name].places[probe]
                fits = value.shape == self.translation.views[name].layer.shapes[probe]
                gap = difference(value.ravel()[places], expected[name]) if fits else np.inf
                if gap > _INNER_TOLERANCE and gap > 10 * self._rounding(feeds, expected, name):
                    raise self._failure(gap, _INNER_TOLERANCE, node, shape, name)
            for name in (name for name, output in outputs.items() if output is node):
                last = name in self.translation.moved
                gap = difference(np.moveaxis(value, 1, -1) if last else value, expected[name])
                if gap > TOLERANCE:
                    amplifies = gap < 10 * self._rounding(feeds, expected, name)
                    raise self._failure(gap, TOLERANCE, node, shape, name, amplifies)
                worst = max(worst, gap)
        return Comparison(shape, worst)

    def _rounding(
        self, feeds: Mapping[str, Array], expected: Mapping[str, Array], name: str
    ) -> float:
        """How far the model's own tensor moves when its input moves by float32's last bit."""
        nudged = {
            key: np.nextafter(array, np.float32(np.inf)) if array.dtype.kind == "f" else array
            for key, array in feeds.items()
        }
        return difference(self.engine(nudged)[name], expected[name])

    def _failure(
        self, gap: float, limit: float, node: Node, shape: Shape, name: str, amplifies: bool = False
    ) -> SpecError:
        message = (
            f"the imported spec differs from {self.source.path} at {shape_text(shape)}, so nothing "
            f"was written"
        )
        note = (
            f"the layer {quoted(node.scope.path)} differs from the model's tensor "
            f"{quoted(name, 200)} by {gap:.1e} of its largest value; the limit is {limit:.0e}"
        )
        help = "the model amplifies float32's rounding about this much, as an untrained one may"
        return error("verify-failed", message, help if amplifies else None, notes=[note])


def _graph(spec: diagnostics.Source, shapes: Mapping[str, Shape]) -> Graph:
    network = Network(spec, Overrides({}, {name: [*each] for name, each in shapes.items()}), None)
    try:
        return network.graph
    except SpecError as problem:
        first = next(each for each in problem.diagnostics if each.severity == "error")
        message = f"the model does something that a spec may not: {first.message}"
        help = FIX_THE_SIZE if shapes else "the spec was not written"
        raise SpecError(
            [first._replace(code="unsupported-operator", message=message, help=help)]
        ) from None
