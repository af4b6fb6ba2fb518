"""From a checked spec to its signature, and to a model that is ready to be called."""

from typing import TYPE_CHECKING

import numpy as np

from convspec.analysis.checker import Checked
from convspec.compiler.options import Options, need_one_of
from convspec.diagnostics import SpecError
from convspec.graph import Graph
from convspec.language.spec_files import SpecFiles
from convspec.runtime.labels import Labels, read_labels
from convspec.runtime.session import Session
from convspec.runtime.signature import Signature
from convspec.support.arrays import Weights

if TYPE_CHECKING:
    from convspec.runtime.engine import Provider


def signature_of(
    checked: Checked, files: SpecFiles, batch: int | None, labels: Labels | None
) -> Signature:
    graph, is_cut = checked.graph, bool(checked.document.overrides.outputs)
    path = labels or (None if is_cut else files.labels)
    if not path:
        return Signature.of_graph(graph, batch)
    try:
        if not labels:
            files.refuse_private_labels()
        names = read_labels(path, [node.shape[0] for node in graph.outputs.values()])
    except SpecError as problem:
        raise problem.at(None if labels else files.span("labels")) from None
    return Signature.of_graph(graph, batch, names)


def new_session(
    graph: Graph,
    weights: Weights,
    signature: Signature,
    options: Options,
    sources: tuple[object, ...],
    backend: str,
    provider: "Provider",
    dtype: str,
) -> Session:
    need_one_of("backend", backend, ("onnxruntime", "numpy"))
    dtypes = ("float32", "float64") if backend == "numpy" else ("float32",)
    need_one_of(f"dtype of the {backend} backend", np.dtype(dtype).name, dtypes)
    if backend == "numpy":
        from convspec.backends.numpy import Interpreter

        need_one_of("provider of the numpy backend", provider, ("cpu",))
        need_one_of("target of the numpy backend", options.target, ("portable",))
        need_one_of("precision of the numpy backend", options.precision, ("float32",))
        interpreter = Interpreter(graph, weights, dtype)
        return Session(signature, interpreter, sources, np.dtype(dtype) == np.float64)
    from convspec.compiler.pipeline import compile_model
    from convspec.runtime.engine import check_provider
    from convspec.runtime.loading import engine_for

    check_provider(provider)
    model, _ = compile_model(graph, weights, signature, options)
    return Session(signature, engine_for(model, provider, options.threads), sources)
