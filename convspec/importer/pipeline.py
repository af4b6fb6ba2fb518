"""The steps from a model to a verified spec.

| step | module |
|---|---|
| run the model at a few sizes, for its shapes | `probing` |
| turn its operators into layers | `translating`, `operators/` |
| merge those that a person would write as one | `merging` |
| nest, name and connect them | `outline`, `linking`, `blocks` |
| state how files are fed and what outputs mean | `ends` |
| put that into text, compare it with the model, and save it | `writing`, here |
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from convspec.diagnostics import Source, SpecError, error
from convspec.diagnostics.wording import written_files
from convspec.graph import Graph
from convspec.importer import blockers, notes, standardising
from convspec.importer.blocks import extract_blocks
from convspec.importer.ends import Ends, KnownClasses, described
from convspec.importer.linking import Linker
from convspec.importer.merging import merge
from convspec.importer.model import OnnxModel
from convspec.importer.module_paths import ModulePath
from convspec.importer.outline import outline
from convspec.importer.probing import Survey, survey
from convspec.importer.translating import Translation, translate, unknown_operators
from convspec.importer.writing import spec_text
from convspec.language.document import Overrides
from convspec.language.stated import Stated
from convspec.network import Network
from convspec.runtime.metadata import signature_in
from convspec.runtime.signature import Signature
from convspec.runtime.verify import IOMapping, ModelFile, Verification, compare
from convspec.support import file_kinds
from convspec.support.arrays import Weights
from convspec.support.files import check_output, whole_or_nothing
from convspec.weights.matching import match


class Request(NamedTuple):
    """`shapes` are by input, where the empty name is the first. No file in `protected` is replaced.
    `check` is a further test of the model and the spec, which raises an error or returns notes."""

    path: Path
    force: bool
    shapes: Mapping[str, Any]
    stated: Stated
    classes: KnownClasses = KnownClasses()
    description: str = ""
    module_classes: Mapping[ModulePath, str] = {}
    protected: Sequence[Path] = ()
    check: Callable[[Survey, Graph], list[str]] = lambda *_: []


class Imported(NamedTuple):
    """`files` has the spec first, then its weights and labels if it has any. `notes` tell where
    the spec is used differently from the model."""

    files: list[Path]
    verification: Verification
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join([str(self.verification), *written_files(self.files)])


@np.errstate(all="ignore")
def import_model(model: OnnxModel, request: Request) -> Imported:
    file = _loaded(model)
    signature = signature_in(file.engine.session, model.proto)
    _need_plain_network(model, file, signature)
    found, translation = _translated(model, signature, request.shapes)
    layers, merge_notes = merge(translation.layers, translation.outputs.values(), model.is_module)
    # An input that took in the arithmetic after it is another object now.
    inputs = {layer.operator.name: layer for layer in layers if layer.kind == "input"}
    translation = translation._replace(inputs=inputs)
    root = outline([layer for layer in layers if layer.kind != "input"], model.is_module)
    linker = Linker(root, [*translation.inputs.values()], model.is_module)
    names = linker.link(translation.outputs)
    weights = {
        f"{linker.entries[layer].path}.{key}": np.ascontiguousarray(array, np.float32)
        for layer in layers
        for key, array in layer.weights.items()
    }
    blocks = extract_blocks(root, request.module_classes)

    def spec(ends: Ends, weights_file: Path | None = None) -> Source:
        top = _header(model, request) | ends.top_level(names, weights_file)
        return Source(str(request.path), spec_text(top, blocks, root))

    # What a caller states is no part of the model, so the spec is compared without it.
    graph = _graph(spec(Ends.bare(translation)))
    weights_file, labels_file = (request.path.with_suffix(x) for x in (".safetensors", ".txt"))
    ends = described(model, signature, translation, request.stated, request.classes, labels_file)
    whole = spec(ends, weights_file if weights else None)
    _need_sound(whole)
    files = {request.path: (file_kinds.SPEC, whole.text.encode())}
    if weights:
        files[weights_file] = file_kinds.WEIGHTS, safetensors.numpy.save(weights)
    if ends.labels:
        files[labels_file] = file_kinds.LABELS, ends.labels.encode()
    for path, (kind, _) in files.items():
        check_output(path, kind, request.protected, replace=request.force)
    check_notes = request.check(found, graph)
    verification = _compare(model, file, translation, graph, weights)

    # The spec is opened first so that it is put in place last, once its other files are there.
    with ExitStack() as stack:
        for path, (_, content) in files.items():
            stack.enter_context(whole_or_nothing(path)).write(content)
    all_notes = [
        *notes.layouts(translation),
        *model.notes,
        *found.notes,
        *merge_notes,
        *notes.folded_norms(model, layers),
        *check_notes,
        *ends.notes,
    ]
    return Imported([*files], verification, all_notes)


def _loaded(model: OnnxModel) -> ModelFile:
    try:
        return ModelFile(model.proto.SerializeToString(), model.name, model.folder)
    except SpecError as problem:
        raise _or_unknown_operators(model, model.cannot_load(problem)) from None


def _or_unknown_operators(model: OnnxModel, problem: SpecError) -> SpecError:
    """They are the likely cause when a model does not load or run."""
    unknown = problem.diagnostics[0].code == "bad-model" and unknown_operators(model)
    return blockers.refusal(model, unknown) if unknown else problem


def _need_plain_network(model: OnnxModel, file: ModelFile, signature: Signature) -> None:
    if signature.pipeline:
        message = f"{model.name} was compiled with `--pipeline`, and is more than a network"
        raise error("unsupported-operator", message, "import a model that was compiled without it")
    if file.precision == "quantised" and any("Quantize" in x.type for x in model.operators):
        help = (
            "import the float model that it came from; `compile --precision int8` quantises a spec"
        )
        raise error("unsupported-operator", f"{model.name} is quantised", help)


def _translated(
    model: OnnxModel, signature: Signature, shapes: Mapping[str, Any]
) -> tuple[Survey, Translation]:
    try:
        found = survey(model, signature, shapes)
    except SpecError as problem:
        raise _or_unknown_operators(model, problem) from None
    try:
        return found, translate(model, found)
    except SpecError:
        # Attention merges its heads or windows into the batch, which is no obstacle in a batch of
        # one. The comparison, on several samples, still shows it if they are really mixed.
        if signature.batch is None:
            with suppress(SpecError):
                alone = survey(model, signature._replace(batch=1), shapes)
                translation = translate(model, alone)
                if not translation.added_axes:
                    return alone, translation
        raise


def _header(model: OnnxModel, request: Request) -> dict[str, Any]:
    """Other exporters fill a model's name and description in with words of their own."""
    header = {"description": request.description}
    if model.proto.producer_name == "convspec":
        header = {"name": model.proto.graph.name, "description": model.proto.doc_string}
    return {key: text for key, text in header.items() if text}


def _graph(spec: Source) -> Graph:
    try:
        return Network(spec, Overrides({}, {}), None).graph
    except SpecError as problem:
        first = next(each for each in problem.diagnostics if each.severity == "error")
        message = f"the model does something that a spec may not: {first.message}"
        help = "the spec was not written"
        raise SpecError(
            [first._replace(code="unsupported-operator", message=message, help=help)]
        ) from None


def _need_sound(spec: Source) -> None:
    """What was stated may not suit the model, as a `mean` of the wrong length does not."""
    try:
        Network(spec, Overrides({}, {}), None).graph  # noqa: B018
    except SpecError as problem:
        errors = (each for each in problem.diagnostics if each.severity == "error")
        raise SpecError(
            each._replace(span=None, labels=(), repairs=()) for each in errors
        ) from None


def _compare(
    model: OnnxModel, file: ModelFile, translation: Translation, graph: Graph, weights: Weights
) -> Verification:
    inputs = dict(zip(graph.inputs, translation.inputs, strict=True))
    outputs = dict(zip(graph.outputs, translation.outputs, strict=True))
    last_inputs, last_outputs = (
        [ours for ours, theirs in names.items() if theirs in translation.channels_last]
        for names in (inputs, outputs)
    )
    for ours, theirs in outputs.items():
        if axes := translation.added_axes.get(theirs):
            outputs[ours] = standardising.add_axes(model.proto.graph, theirs, axes, model.opset)
    file = _loaded(model) if translation.added_axes else file
    # Weights may be stored as integers, but the arithmetic is float32, and is held to that.
    file.precision = "float32"
    mapping = IOMapping(inputs, outputs, last_inputs, last_outputs)
    try:
        return compare(graph, match(graph, weights, file.name), file, mapping)
    except SpecError as problem:
        note = f"the imported spec does not match {file.name}, so nothing was written"
        raise SpecError(
            each._replace(notes=(*each.notes, note)) if each.code == "verify-failed" else each
            for each in problem.diagnostics
        ) from None
