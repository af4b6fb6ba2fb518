"""The compiler's stages, in order."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from onnx import helper

from convspec.backends.onnx.model import Model
from convspec.compiler.ends import check_pipeline, with_both_ends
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
    from convspec.compiler.tuning.report import Tuning


class Compiled(NamedTuple):
    """The model file first, then its external data if it has any."""

    files: list[Path]
    tuning: "Tuning | None"

    def __str__(self) -> str:
        lines = written_files(self.files)
        return "\n".join([str(self.tuning), *lines] if self.tuning else lines)


def compile_model(
    graph: Graph, weights: Weights, signature: Signature, options: Options
) -> "tuple[Model, Tuning | None]":
    if options.pipeline:
        check_pipeline(signature, options.opset)
    graph, weights = run_passes(graph, weights)
    if options.precision == "float16":
        weights = in_float16(graph, weights)
    if options.target == "cpu":
        from convspec.compiler.tuning.tuner import tuned_model

        model, tuning = tuned_model(graph, weights, options)
    else:
        model, tuning = portable_model(graph, weights, options), None
    if options.pipeline:
        model, signature = with_both_ends(model, signature, options.opset)
    helper.set_model_props(model.proto, _metadata(signature, options))
    return model, tuning


def _metadata(signature: Signature, options: Options) -> dict[str, str]:
    if options.precision == "float32":
        return metadata_of(signature)
    return metadata_of(signature) | {"convspec.precision": options.precision}
