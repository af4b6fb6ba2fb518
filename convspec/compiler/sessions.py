"""From a graph and its weights to a model that is ready to be called."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from convspec.compiler.options import Options, need_one_of
from convspec.diagnostics import error
from convspec.graph import Graph
from convspec.runtime.session import Computes
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array, Weights

if TYPE_CHECKING:
    from convspec.runtime.engine import Provider


class ReferenceEngine:
    """The NumPy interpreter. A graph does not pickle, so it is made again by `graph_of`."""

    provider, threads = "cpu", 1

    def __init__(self, graph_of: Callable[[], Graph], weights: Weights, dtype: str) -> None:
        from convspec.backends.numpy import Interpreter

        self.dtype = np.dtype(dtype).name
        self._arguments = graph_of, weights, dtype
        self._interpreter = Interpreter(graph_of(), weights, dtype)

    @property
    def single_threaded(self) -> "ReferenceEngine":
        return self

    def __call__(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        return self._interpreter(feeds)

    def __reduce__(self) -> tuple[Any, ...]:
        return ReferenceEngine, self._arguments


def new_engine(
    graph_of: Callable[[], Graph],
    weights: Weights,
    signature: Signature,
    options: Options,
    backend: str,
    provider: "Provider",
    dtype: str,
) -> Computes:
    need_one_of("backend", backend, ("onnxruntime", "numpy"))
    dtypes = ("float32", "float64") if backend == "numpy" else ("float32",)
    need_one_of(f"dtype of the {backend} backend", np.dtype(dtype).name, dtypes)
    if options.pipeline:
        message = "a pipeline is for a model file; a session's `predict` does the same"
        raise error("conflicting-options", message)
    if backend == "numpy":
        need_one_of("provider of the numpy backend", provider, ("cpu",))
        need_one_of("target of the numpy backend", options.target, ("portable",))
        need_one_of("precision of the numpy backend", options.precision, ("float32",))
        return ReferenceEngine(graph_of, weights, dtype)
    from convspec.compiler.pipeline import compile_model
    from convspec.runtime.engine import check_provider
    from convspec.runtime.loading import engine_for

    check_provider(provider)
    model, _ = compile_model(graph_of(), weights, signature, options)
    return engine_for(model, provider, options.threads)
