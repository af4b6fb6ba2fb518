"""Which of a model's inputs and outputs stands for which of the spec's, and in what layout."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from convspec.diagnostics import error
from convspec.diagnostics.wording import count, shape_text
from convspec.graph import Graph
from convspec.graph.graph import ancestors
from convspec.runtime.verify.model_file import ModelFile


class IOMapping(NamedTuple):
    """`inputs` and `outputs` map the spec's names to the model's. `last_inputs` and `last_outputs`
    are the spec's names of those that the model has channels last; with None, the outputs' shapes
    tell. `normalized` means that the model expects `mean` and `std` to be applied already."""

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    last_inputs: Collection[str] = ()
    last_outputs: Collection[str] | None = ()
    normalized: bool = False

    @classmethod
    def by_shape(cls, graph: Graph, model: ModelFile, normalized: bool = False) -> "IOMapping":
        """Channels first, as the spec has them, or else last, as Keras exports them."""
        names = list(graph.inputs)
        if 0 < len(model.inputs) < len(names):
            # Exporters leave out an input that no output depends on.
            read = ancestors(graph.outputs.values())
            names = [name for name, node in graph.inputs.items() if node in read]
        inputs = _paired(names, list(model.inputs), "input")
        last = []
        for ours, theirs in inputs.items():
            shape = graph.inputs[ours].shape
            if model.takes(theirs, shape):
                continue
            if not model.takes(theirs, (*shape[1:], shape[0])):
                stated = (size or "?" for size in model.inputs[theirs].shape[1:])
                message = f"the model takes {shape_text(stated)}, and the spec {shape_text(shape)}"
                raise error("verify-failed", message, "give the model's shape with `--input`")
            last.append(ours)
        outputs = _paired(list(graph.outputs), model.outputs, "output")
        return cls(inputs, outputs, last, None, normalized)


def _paired(ours: list[str], theirs: list[str], what: str) -> dict[str, str]:
    """By name where the names agree, and otherwise in order."""
    if set(ours) <= set(theirs) and (what == "output" or len(ours) == len(theirs)):
        return {name: name for name in ours}
    if len(ours) != len(theirs):
        raise error(
            "verify-failed", f"the model has {count(len(theirs), what)}, and the spec {len(ours)}"
        )
    return dict(zip(ours, theirs, strict=True))
