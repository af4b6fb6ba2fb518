"""Checking an ONNX file, as shipped, against the float64 reference."""

from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convspec.backends.numpy import Interpreter
from convspec.diagnostics import Diagnostic, SpecError, error
from convspec.diagnostics.wording import count, listing, quoted, shape_text
from convspec.graph import Graph, ops
from convspec.runtime.comparing import HALF_TOLERANCE, TOLERANCE, difference
from convspec.runtime.engine import Engine, Provider
from convspec.runtime.locating import Locator
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array, Weights
from convspec.support.capacity import need_memory
from convspec.weights.initialise import random_inputs


class Verification(NamedTuple):
    """`differences` holds each output's largest error, as a share of its largest value."""

    differences: dict[str, float]
    tolerance: float
    inner_tensors: int
    other_size: str | None = None

    def __str__(self) -> str:
        lines = [
            (
                f"ok: {quoted(name)} is within {gap:.1e} of the float64 reference, as a share of "
                f"its largest value (limit {self.tolerance:.0e})"
            )
            for name, gap in self.differences.items()
        ]
        if self.inner_tensors:
            lines.append(f"ok: the layers inside match too ({count(self.inner_tensors, 'tensor')})")
        return "\n".join(filter(None, [*lines, self.other_size]))


class Verifier:
    """`normalized` means that the file expects its input with `mean` and `std` already applied."""

    def __init__(
        self, graph: Graph, weights: Weights, path: Path, provider: Provider, normalized: bool
    ) -> None:
        self.graph = graph
        self.path = path
        self.provider = provider
        self.normalized = normalized
        self.engine = Engine(path, provider, exact=True)
        self.signature = Signature.of_session(self.engine.session)
        self.reference = Interpreter(graph, weights, np.float64)
        self.metadata = self.engine.session.get_modelmeta()
        half = self.metadata.custom_metadata_map.get("convspec.precision") == "float16"
        self.tolerance = HALF_TOLERANCE if half else TOLERANCE

    def verify(self, seed: int) -> Verification:
        batch = self.signature.batch or 2
        need_memory(12 * batch * sum(node.size for node in self.graph.live), "verifying")
        generator = np.random.default_rng([seed, 1])
        inputs = random_inputs(self.graph, batch, generator)
        expected = self.reference(inputs)
        if any(np.isnan(value).any() for value in expected.values()):
            raise error("verify-failed", "with these weights the reference itself gives NaN")
        feeds = self._feeds(inputs, self.normalized)
        differences = self._differences(feeds, expected)
        failed = max(differences.values()) > self.tolerance
        ours = self.metadata.producer_name == "convspec"
        inner = 0
        # An output that hardly depends on the input would hide any fault in the early layers.
        if failed or ours or self._is_deaf(expected, generator, batch):
            locator = Locator(self.reference, self.path, self.provider, ours)
            fault = locator.first_fault(inputs, feeds, self.tolerance * (1 if failed else 10))
            if failed or fault:
                raise SpecError([self._failure(fault, differences, inputs, expected)])
            inner = locator.matched
        if not ours:
            self._try_large_values(inputs)
        return Verification(
            differences, self.tolerance, inner, self._try_other_size(batch, generator)
        )

    def _try_large_values(self, inputs: Mapping[str, Array]) -> None:
        """A clip such as ReLU6 does nothing to ordinary values. Large ones round more, so only a
        gross difference counts, and only where float32 alone does not cause it."""
        large = {
            name: array * 16 if array.dtype.kind == "f" else array for name, array in inputs.items()
        }
        expected = self.reference(large)
        name, gap = max(
            self._differences(self._feeds(large, self.normalized), expected).items(),
            key=itemgetter(1),
        )
        if gap > 100 * self.tolerance and gap > 100 * self._drift(large, expected, name):
            message = (
                f"the model matches on ordinary inputs, but on large ones {quoted(name)} differs "
                f"by {gap:.1e}"
            )
            raise error("verify-failed", message, "look for a clip, such as `relu6` against `relu`")

    def _try_other_size(self, batch: int, generator: np.random.Generator) -> str | None:
        """Each dynamic axis at its next valid size. Returns what there is to say of that."""
        valid = Signature.of_graph(self.graph)
        sizes = {
            name: [declared, *valid.sizes[name].nearest(declared)][-1]
            for name, declared in valid.declared.items()
        }
        if sizes == valid.declared:
            return None
        inputs = random_inputs(self.graph, batch, generator, sizes)
        where = listing(f"{name}={size}" for name, size in sizes.items())
        try:
            feeds = self._feeds(inputs, self.normalized)
        except SpecError:
            return f"note: the spec also works at {where}, which the model does not take"
        try:
            gap = max(self._differences(feeds, self.reference(inputs)).values())
        except SpecError as problem:
            raise SpecError(
                each._replace(message=f"at {where}, {each.message}") for each in problem.diagnostics
            ) from None
        if gap > self.tolerance:
            message = f"the model matches at the declared size, but differs by {gap:.1e} at {where}"
            raise error(
                "verify-failed", message, "look for a padding or a size that was fixed at export"
            )
        return f"ok: it matches at {where} too"

    def _drift(
        self, inputs: Mapping[str, Array], expected: Mapping[str, Array], name: str
    ) -> float:
        """How far the reference itself moves in float32."""
        return difference(
            Interpreter(self.graph, self.reference.weights, np.float32)(inputs)[name],
            expected[name],
        )

    def _feeds(self, inputs: Mapping[str, Array], normalized: bool) -> dict[str, Array]:
        feeds = {}
        for ours, theirs in _paired(list(inputs), list(self.signature.inputs), "input").items():
            array, port = inputs[ours], self.signature.inputs[theirs]
            if normalized and isinstance(
                op := self.graph.inputs[ours].scope.nodes[-1].op, ops.Normalize
            ):
                array = self.reference.compute(op, array)
            fitting = [each for each in _layouts(array) if port.fits(each.shape[1:])]
            if not fitting:
                message = (
                    f"the model takes {shape_text(port.shape)}, and the spec "
                    f"{shape_text(array.shape[1:])}"
                )
                raise error("verify-failed", message, "give the model's shape with `--input`")
            feeds[theirs] = np.ascontiguousarray(fitting[0], port.dtype)
        return feeds

    def _differences(
        self, feeds: Mapping[str, Array], expected: Mapping[str, Array]
    ) -> dict[str, float]:
        actual = self.engine(feeds)
        differences = {}
        for ours, theirs in _paired(list(expected), list(actual), "output").items():
            fitting = [
                each for each in _layouts(expected[ours]) if each.shape == actual[theirs].shape
            ]
            if not fitting:
                message = (
                    f"the model gives {shape_text(actual[theirs].shape[1:])} for {quoted(ours)}, "
                    f"and the spec {shape_text(expected[ours].shape[1:])}"
                )
                raise error("verify-failed", message)
            differences[ours] = difference(actual[theirs], fitting[0])
        return differences

    def _is_deaf(
        self, expected: Mapping[str, Array], generator: np.random.Generator, batch: int
    ) -> bool:
        other = self.reference(random_inputs(self.graph, batch, generator))
        return all(
            difference(other[name], value) < 10 * self.tolerance for name, value in expected.items()
        )

    def _failure(
        self,
        fault: Diagnostic | None,
        differences: Mapping[str, float],
        inputs: Mapping[str, Array],
        expected: Mapping[str, Array],
    ) -> Diagnostic:
        name = max(differences, key=differences.__getitem__)
        note = (
            f"the output {quoted(name)} differs by {differences[name]:.1e} of its largest value; "
            f"the limit is {self.tolerance:.0e}"
        )
        fault = fault or Diagnostic(
            "verify-failed",
            (
                "the model differs from the reference, though no single layer does when it is "
                "run alone"
            ),
            "suspect onnxruntime's optimiser, or rounding that the network amplifies",
        )
        if (drift := self._drift(inputs, expected, name)) > self.tolerance:
            help = (
                f"with these weights the network amplifies rounding: the reference itself moves "
                f"by {drift:.1e} in float32"
            )
            fault = fault._replace(help=help)
        if any(isinstance(node.op, ops.Normalize) for node in self.graph.live):
            other_way = self._differences(self._feeds(inputs, not self.normalized), expected)
            if max(other_way.values()) <= self.tolerance < differences[name]:
                advice = (
                    "applies `mean` and `std` itself: leave out"
                    if self.normalized
                    else "expects input with `mean` and `std` applied: pass"
                )
                fault = fault._replace(
                    help=f"the model {advice} `--onnx-normalized`, and it matches"
                )
        return fault._replace(notes=(*fault.notes, note))


def _paired(ours: list[str], theirs: list[str], what: str) -> dict[str, str]:
    """By name where the names agree, and otherwise in order."""
    if set(ours) <= set(theirs) and (what == "output" or len(ours) == len(theirs)):
        return {name: name for name in ours}
    if len(ours) != len(theirs):
        raise error(
            "verify-failed", f"the model has {count(len(theirs), what)}, and the spec {len(ours)}"
        )
    return dict(zip(ours, theirs, strict=True))


def _layouts(array: Array) -> list[Array]:
    """Channels first, as the spec has them, or last, as Keras exports them."""
    return [array, np.moveaxis(array, 1, -1)]
