"""From an ONNX model to a spec and its weights.

The model is read (`source`) and run at a few sizes (`probing`). Its operators become layers
(`translating`), which are merged (`folding`), nested and named (`outline`, `linking`, `blocks`),
and put into text (`writing`). That text is compared with the model (`checking`) before it is saved.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from convspec import diagnostics
from convspec.diagnostics import error
from convspec.diagnostics.wording import choices, listing, shape_text, written_files
from convspec.importer.blocks import extract_blocks
from convspec.importer.checking import Checker, Comparison
from convspec.importer.folding import fold
from convspec.importer.linking import Linker
from convspec.importer.outline import outline
from convspec.importer.probing import survey
from convspec.importer.source import Source
from convspec.importer.translating import Translation, need_known_operators, translate
from convspec.importer.writing import spec_text
from convspec.network import Shape
from convspec.support import file_kinds
from convspec.support.files import PathLike, check_output, whole_or_nothing

__all__ = ["Imported", "import_onnx"]


class Imported(NamedTuple):
    """`files` has the spec first, then its weights and labels if it has any. `notes` tell where
    the spec is used differently from the model."""

    files: list[Path]
    comparisons: list[Comparison]
    notes: list[str]

    def __str__(self) -> str:
        gaps = listing(f"{gap:.1e} at {shape_text(shape)}" for shape, gap in self.comparisons)
        lines = written_files(self.files)
        return "\n".join(
            [f"ok: the spec matches the model to {gaps}, as a share of the largest output", *lines]
        )


@np.errstate(all="ignore")
def import_onnx(
    model: PathLike,
    output: PathLike,
    *,
    input: Shape | Mapping[str, Shape] | None = None,
    force: bool = False,
) -> Imported:
    """Write the spec `output`, with its weights beside it, once it is seen to match `model`.

    `input` chooses the sizes that the model leaves open, by name if it has several inputs.
    Existing files are kept unless `force` is set. Raises `SpecError`.
    """
    path = check_output(output, file_kinds.SPEC, [model], replace=force)
    if path.suffix.lower() in (".onnx", ".safetensors", ".txt"):
        raise error("cannot-write", f"{path} is not a name for a spec", "end it in `.yaml`")
    source = Source(Path(model))
    need_known_operators(source)
    found = survey(source, input if isinstance(input, Mapping) else {"": input} if input else {})
    translation = translate(source, found)
    layers, notes = fold(translation.layers, translation.outputs.values())
    translation = translation._replace(layers=layers)

    root = outline([layer for layer in layers if layer.kind != "input"])
    linker = Linker(root, [layer for layer in layers if layer.kind == "input"])
    top = _header(source) | linker.link(translation.outputs)
    paths = {layer: item.path for layer, item in linker.items.items()}
    paths |= {item.layer: item.name or "input" for item in linker.inputs if item.layer}
    weights = {
        f"{paths[layer]}.{key}": np.ascontiguousarray(array, np.float32)
        for layer in layers
        for key, array in layer.weights.items()
    }
    labels = _labels(found.labels, translation, notes)
    beside = {"weights": ".safetensors"} if weights else {}
    beside |= {"labels": ".txt"} if labels else {}
    files = {key: path.with_suffix(suffix) for key, suffix in beside.items()}
    check_output(path, file_kinds.SPEC, source.files, replace=force)
    for key, each in files.items():
        kind = file_kinds.WEIGHTS if key == "weights" else file_kinds.LABELS
        check_output(each, kind, source.files, replace=force)
    top |= {key: "./" * each.name.startswith("~") + each.name for key, each in files.items()}
    spec = diagnostics.Source(str(path), spec_text(top, extract_blocks(root), root))

    checker = Checker(source, translation, paths)
    comparisons = [checker.compare(spec, weights, probe) for probe in range(len(found.probes[:2]))]
    contents = {"weights": safetensors.numpy.save(weights), "labels": labels}
    # The spec is opened first so that it is put in place last, once its other files are there.
    with ExitStack() as stack:
        stack.enter_context(whole_or_nothing(path)).write(spec.text.encode())
        for key, each in files.items():
            stack.enter_context(whole_or_nothing(each)).write(contents[key])
    if source.unread:
        notes.append(f"inputs that nothing reads are left out: {choices(source.unread, 'and')}")
    notes = [*_layout_notes(translation), *found.notes, *notes]
    return Imported([path, *files.values()], comparisons, notes)


def _header(source: Source) -> dict[str, object]:
    """Other exporters fill these in with names of their own."""
    if source.proto.producer_name != "convspec":
        return {}
    header = {"name": source.proto.graph.name, "description": source.proto.doc_string}
    return {key: text for key, text in header.items() if text}


def _labels(labels: Sequence[str], translation: Translation, notes: list[str]) -> bytes:
    fits = len(labels) in (layer.channels for layer in translation.outputs.values())
    if labels and not (fits and all(each.strip() and each.isprintable() for each in labels)):
        notes.append("the model's labels are left out: they are not a line of text for each class")
        return b""
    return "".join(f"{label}\n" for label in labels).encode()


def _layout_notes(translation: Translation) -> list[str]:
    notes = []
    if translation.channels_last:
        shapes = (layer.options["shape"] for layer in translation.layers if layer.kind == "input")
        notes.append(
            f"the model takes channels last, and the spec takes them first, as "
            f"{listing(map(shape_text, shapes))}: convert a batch with `np.moveaxis(x, -1, 1)`"
        )
    if translation.moved:
        notes.append(
            f"the model gives {choices(translation.moved, 'and')} with channels last, and the spec "
            f"with channels first"
        )
    return notes
