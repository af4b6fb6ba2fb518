"""A spec and a model side by side: the same input for both, and outputs in the same layout."""

from collections.abc import Mapping, Sequence

import numpy as np

from convspec.backends.numpy import Interpreter
from convspec.diagnostics.wording import quoted, shape_text
from convspec.graph import Graph, ops
from convspec.runtime.verify.gaps import gaps
from convspec.runtime.verify.inner_tensors import InnerTensors
from convspec.runtime.verify.io_mapping import IOMapping
from convspec.runtime.verify.model_file import ModelFile, Runner
from convspec.runtime.verify.samples import TestSample
from convspec.support.arrays import Array, Weights


class Pair:
    def __init__(
        self, graph: Graph, weights: Weights, model: ModelFile, mapping: IOMapping
    ) -> None:
        self.graph = graph
        self.reference = Interpreter(graph, weights, np.float64)
        self.model = model
        self.mapping = mapping
        self._is_last: dict[str, bool] = {}

    def takes(self, shapes: Mapping[str, tuple[int, ...]]) -> bool:
        """Whether the model takes one sample of these shapes, given as the spec has them."""
        return all(
            self.model.takes(
                self.mapping.inputs[name],
                (*shape[1:], shape[0]) if name in self.mapping.last_inputs else shape,
            )
            for name, shape in shapes.items()
            if name in self.mapping.inputs
        )

    @np.errstate(over="ignore")
    def stacked(self, samples: Sequence[TestSample]) -> dict[str, Array]:
        """One batch, holding only values that the model's own input types can."""
        batch = {}
        for name in self.graph.inputs:
            array = np.concatenate([each.inputs[name] for each in samples])
            theirs = self.mapping.inputs.get(name)
            dtype = self.model.dtype(theirs) if theirs else array.dtype
            if dtype.kind in "iu" and array.dtype.kind == "f":
                array = np.clip(array, np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)
            batch[name] = array.astype(dtype).astype(array.dtype)
        return batch

    def feeds(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        feeds = {}
        for name, theirs in self.mapping.inputs.items():
            array, op = inputs[name], self.graph.inputs[name].scope.nodes[-1].op
            if self.mapping.normalized and isinstance(op, ops.Normalize):
                array = self.reference.compute(op, array)
            if name in self.mapping.last_inputs:
                array = np.moveaxis(array, 1, -1)
            feeds[theirs] = np.ascontiguousarray(array, self.model.dtype(theirs))
        return feeds

    def outputs(
        self, inputs: Mapping[str, Array], expected: Mapping[str, Array]
    ) -> dict[str, Array]:
        """The model's outputs, by the spec's names and with channels first."""
        given, outputs = self.model(self.feeds(inputs)), {}
        for name, theirs in self.mapping.outputs.items():
            output = given.get(theirs, np.empty(0))
            if name not in self._is_last:
                self._is_last[name] = self._has_channels_last(name, output, expected[name])
            outputs[name] = np.moveaxis(output, -1, 1) if self._is_last[name] else output
        return outputs

    def inner_tensors(self, runner: Runner, inputs: Mapping[str, Array]) -> InnerTensors:
        feeds = self.feeds(inputs)
        return InnerTensors(runner(feeds) | feeds, self.model.is_ours)

    def _has_channels_last(self, name: str, output: Array, expected: Array) -> bool:
        """Where the shape fits both ways, the values tell."""
        if self.mapping.last_outputs is not None or output.ndim < 3:
            return output.ndim >= 3 and name in (self.mapping.last_outputs or ())
        moved = np.moveaxis(output, -1, 1)
        if self.model.is_ours or moved.shape != expected.shape:
            return False
        return output.shape != expected.shape or bool(
            gaps(moved, expected).max() < gaps(output, expected).max() / 10
        )


def shape_fault(name: str, actual: Array, expected: Array) -> str | None:
    if actual.shape == expected.shape:
        return None
    # The batch axis is shown only where it is what differs.
    start = int(actual.shape[1:] != expected.shape[1:] and actual.shape[:1] == expected.shape[:1])
    return (
        f"the model gives {shape_text(actual.shape[start:])} for {quoted(name)}, and the spec "
        f"{shape_text(expected.shape[start:])}"
    )
