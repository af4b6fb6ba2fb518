"""The compiler's stages, in order."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from onnx import helper

from convspec.backends.onnx.model import Model
from convspec.compiler.float16 import in_float16
from convspec.compiler.options import Options
from convspec.compiler.passes import run_passes
from convspec.compiler.portable import portable_model
from convspec.diagnostics.wording import written_files
from convspec.graph import Graph
from convspec.runtime.metadata import metadata_of
from convspec.runtime.signature import Signature
from convspec.support.arrays import Weights

if TYPE_CHECKING:
    from convspec.compiler.quantise.report import Quantisation
    from convspec.compiler.tuning.report import Tuning


class Compiled(NamedTuple):
    """The model file first, then its external data if it has any."""

    files: list[Path]
    tuning: "Tuning | None"
    quantisation: "Quantisation | None" = None
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        notes = [f"note: {each}" for each in self.notes]
        reports = [str(each) for each in (self.quantisation, self.tuning) if each]
        return "\n".join([*notes, *reports, *written_files(self.files)])


def compile_model(
    graph: Graph, weights: Weights, signature: Signature, options: Options
) -> tuple[Model, Compiled]:
    """The model, and a report on it that has no files yet."""
    if options.pipeline:
        from convspec.compiler.ends import check_pipeline, with_both_ends

        check_pipeline(signature, options.opset)
    graph, weights = run_passes(graph, weights)
    model, report = _lowered(graph, weights, signature, options)
    recorded = {each.key: each.value for each in model.proto.metadata_props}
    if options.precision == "float16":
        recorded["convspec.precision"] = options.precision
    if options.pipeline:
        model, signature = with_both_ends(model, signature, options.opset)
    helper.set_model_props(model.proto, metadata_of(signature) | recorded)
    return model, report


def _lowered(
    graph: Graph, weights: Weights, signature: Signature, options: Options
) -> tuple[Model, Compiled]:
    notes: list[str] = []
    if options.precision == "int8":
        from convspec.compiler.quantise.quantiser import quantised_model

        if quantised := quantised_model(graph, weights, signature, options, notes.append):
            return quantised[0], Compiled([], None, quantised[1], notes)
    if options.precision == "float16":
        weights = in_float16(graph, weights)
    if options.target == "cpu":
        from convspec.compiler.tuning.tuner import tuned_model

        model, tuning = tuned_model(graph, weights, options)
        return model, Compiled([], tuning, None, notes)
    return portable_model(graph, weights, options), Compiled([], None)
