"""From a checked spec to its weights, an ONNX model or a session."""

import os
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from convspec.analysis import memory
from convspec.analysis.checker import Checked
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices, written_files
from convspec.graph import FixedFilter
from convspec.language.fields import optional_count
from convspec.language.spec_files import SpecFiles
from convspec.runtime.labels import Labels, read_labels
from convspec.runtime.session import Session
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array, Weights
from convspec.support.capacity import need_memory
from convspec.weights import matching, reading
from convspec.weights.reading import WeightsSource

if TYPE_CHECKING:
    from convspec.backends.onnx.model import Model
    from convspec.compiler.tuning.report import Tuning
    from convspec.runtime.engine import Provider

Target = Literal["portable", "cpu"]
Precision = Literal["float32", "float16"]


class Compiled(NamedTuple):
    """The model file first, then its external data if it has any."""

    files: list[Path]
    tuning: "Tuning | None"

    def __str__(self) -> str:
        lines = written_files(self.files)
        return "\n".join([str(self.tuning)] * bool(self.tuning) + lines)


class Deployment:
    def __init__(self, checked: Checked, files: SpecFiles) -> None:
        self.graph = checked.graph
        self.is_cut = bool(checked.document.overrides.outputs)
        self.files = files

    def weights(
        self,
        source: WeightsSource | None,
        random: bool = False,
        seed: int = 0,
        skip: Sequence[str] = (),
    ) -> dict[str, Array]:
        fixed = [node.weight for node in self.graph.live if isinstance(node.weight, FixedFilter)]
        needed = memory.weight_bytes(self.graph) + sum(4 * prod(each.shape) for each in fixed)
        need_memory(2 * needed, "this network")
        if random:
            if source is not None:
                raise error("conflicting-options", "weights and random weights cannot both be used")
            from convspec.weights.initialise import random_weights

            return random_weights(self.graph, optional_count(seed, "seed", 0) or 0)
        span = self.files.span("weights" if source is None else None)
        source = self.files.weights if source is None else source
        if source is None and not self.graph.owners:
            return {}
        if source is None:
            help = (
                "pass `--weights FILE` or add `weights:` to the spec; to try it untrained, pass "
                "`--random-weights`"
            )
            raise error(
                "no-weights", "this network has parameters, and no weights were given", help, span
            )
        origin = (
            os.fspath(source) if isinstance(source, str | os.PathLike) else "the mapping of weights"
        )
        try:
            return matching.match(self.graph, reading.read(source), origin, skip)
        except SpecError as problem:
            raise problem.at(span) from None

    def signature(self, batch: int | None, labels: Labels | None) -> Signature:
        path = labels or (None if self.is_cut else self.files.labels)
        if not path:
            return Signature.of_graph(self.graph, batch)
        try:
            if not labels:
                self.files.refuse_private_labels()
            names = read_labels(path, [node.shape[0] for node in self.graph.outputs.values()])
        except SpecError as problem:
            raise problem.at(None if labels else self.files.span("labels")) from None
        return Signature.of_graph(self.graph, batch, names)

    def model(
        self,
        weights: Weights,
        signature: Signature,
        target: Target = "portable",
        *,
        opset: int | None = None,
        precision: Precision = "float32",
        threads: int | None = None,
        progress: bool = False,
    ) -> "tuple[Model, Tuning | None]":
        from convspec.backends.onnx.build import Settings, portable_model
        from convspec.backends.onnx.emitter import DEFAULT_OPSET, OPSETS

        _need_one_of("target", target, ("portable", "cpu"))
        _need_one_of("precision", precision, ("float32", "float16"))
        if opset is not None and opset not in OPSETS:
            raise error("bad-value", f"the opset is {OPSETS[0]} to {OPSETS[-1]}, not {opset}")
        half = precision == "float16"
        metadata = signature.metadata() | ({"convspec.precision": precision} if half else {})
        settings = Settings(signature.batch, opset or DEFAULT_OPSET, half, metadata)
        if target == "portable":
            return portable_model(self.graph, weights, settings), None
        from convspec.compiler.tuning.tuner import tuned_model

        return tuned_model(self.graph, weights, settings, threads, progress)

    def session(
        self,
        weights: Weights,
        signature: Signature,
        sources: tuple[object, ...],
        backend: str,
        provider: "Provider",
        target: Target,
        dtype: str,
        threads: int | None,
        progress: bool,
    ) -> Session:
        _need_one_of("backend", backend, ("onnxruntime", "numpy"))
        dtypes = ("float32", "float64") if backend == "numpy" else ("float32",)
        _need_one_of(f"dtype of the {backend} backend", np.dtype(dtype).name, dtypes)
        if backend == "numpy":
            from convspec.backends.numpy import Interpreter

            _need_one_of("provider of the numpy backend", provider, ("cpu",))
            _need_one_of("target of the numpy backend", target, ("portable",))
            return Session(
                signature,
                Interpreter(self.graph, weights, dtype),
                sources,
                np.dtype(dtype) == np.float64,
            )
        from convspec.runtime.engine import check_provider
        from convspec.runtime.loading import engine_for

        check_provider(provider)
        model, _ = self.model(weights, signature, target, threads=threads, progress=progress)
        return Session(signature, engine_for(model, provider, threads), sources)


def _need_one_of(what: str, value: str, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise error("bad-value", f"the {what} is {choices(allowed)}, not `{value}`")
