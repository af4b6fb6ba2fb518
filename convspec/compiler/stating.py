"""From a checked spec to its signature: what the spec, its caller and its weights say of it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from convspec.analysis.checker import Checked
from convspec.analysis.ends import stated_tasks
from convspec.data.labels import IMAGENET, Labels, origin_of, read_labels
from convspec.data.port import usual_white
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import listing
from convspec.language.document import Declared, Document
from convspec.language.media import ImageOptions
from convspec.language.nested import stated_keys
from convspec.language.options import inner_entry
from convspec.language.spec_files import SpecFiles
from convspec.language.stated import Stated
from convspec.runtime.signature import Signature
from convspec.tasks.choosing import Meaning

if TYPE_CHECKING:
    from convspec.data.hub_config import Configuration

#: Configurations round their figures to about this share.
_ROUNDING = 2e-3


def signature_of(
    checked: Checked,
    files: SpecFiles,
    batch: int | None,
    labels: Labels | None,
    published_labels: tuple[str, ...] = (),
) -> Signature:
    """The caller's `labels` come before the spec's, and those before the published ones."""
    document, graph = checked.document, checked.graph
    of_inputs = document.overrides.stated._replace(tasks={})
    signature = Signature.of_graph(graph, batch).stating(of_inputs)
    signature = signature.meaning_by(Meaning(stated_tasks(graph, document)))
    if labels:
        return signature.labelled(read_labels(labels), origin_of(labels))
    signature = _with_own_labels(signature, files, document)
    if document.overrides.outputs:
        return signature
    if document.header and document.header.labels:
        try:
            signature = _labelled(signature, document.header.labels, files, document)
        except SpecError as problem:
            raise problem.at(files.span("labels")) from None
    if not signature.labels and signature.fits_labels(published_labels):
        return signature.labelled(published_labels, "the configuration")
    return signature


def _with_own_labels(signature: Signature, files: SpecFiles, document: Document) -> Signature:
    """Those that the spec gives under one of its `outputs`."""
    tasks = dict(signature.outputs)
    for name, output in (document.header and document.header.outputs) or ():
        if output.labels and name in tasks:
            alone = signature._replace(outputs={name: tasks[name]})
            try:
                tasks |= _labelled(alone, output.labels, files, document).outputs
            except SpecError as problem:
                entry = inner_entry(document.entries["outputs"], [name, "labels"])
                raise problem.at(entry.span) from None
    return signature._replace(outputs=tasks)


def _labelled(
    signature: Signature, written: str | tuple[str, ...], files: SpecFiles, document: Document
) -> Signature:
    given = files.labels_named(written)
    labels = read_labels(given)
    # ImageNet's names come with a zoo network, and say nothing of one with other classes. A task
    # given by the caller may likewise have no use for the spec's.
    may_misfit = given == IMAGENET or document.overrides.stated.tasks
    if may_misfit and not signature.fits_labels(labels):
        return signature
    return signature.labelled(labels, origin_of(given))


def where_silent(checked: Checked, configuration: "Configuration", origin: str) -> Stated:
    """What a configuration adds to a spec with one image input. Raises if they disagree on `mean`
    or `std`, unless the caller has settled it."""
    document = checked.document
    declared, *others = document.inputs.values()
    options, published, caller = declared.options, configuration.stated, document.overrides.stated
    if others or not options or len(options.shape) != 3 or options.dtype != "float32":
        return Stated()
    written = stated_keys(options.image) if isinstance(options.image, ImageOptions) else {}
    image = {key: value for key, value in published.image.items() if key not in written}
    kinds = {task.kind for task in stated_tasks(checked.graph, document).values()}
    if kinds & {"mask", "image", "boxes"}:
        # A backbone's crop is for its classifier, and would cut these answers short.
        image = {key: value for key, value in image.items() if key not in ("fit", "crop_fraction")}
    ours = {key: getattr(options, key) for key in options.model_fields_set & {"mean", "std"}}
    in_force = {"range": usual_white(*ours.values()), **image, **written, **caller.image}
    added: dict[str, tuple[float, ...]] = {}
    for key, values in _normalisation_for(published, in_force).items():
        if len(values) not in (1, options.shape[0].size):
            continue
        if key not in ours:
            added[key] = values
        elif key not in caller.normalisation:
            _need_agreement(key, ours[key], values, declared, origin)
    return Stated(added.get("mean"), added.get("std"), image)


def _normalisation_for(published: Stated, image: Mapping[str, Any]) -> dict[str, tuple[float, ...]]:
    """The published `mean` and `std`, for pixels with the `range` and `order` of this `image`."""
    if image["range"] == "stored":
        return {}
    is_flipped = image.get("order", "rgb") != published.image.get("order", "rgb")
    converted = {}
    for key, values in published.normalisation.items():
        scaled = tuple(round(value * image["range"], 9) for value in values)
        converted[key] = scaled[::-1] if is_flipped else scaled
    return converted


def _need_agreement(
    key: str, ours: Sequence[float], theirs: Sequence[float], declared: Declared, origin: str
) -> None:
    if not np.allclose(ours, theirs, _ROUNDING, 1e-6):
        message = f"{origin} was trained with a {key} of {listing(theirs)}, and not with this one"
        help = (
            f"write `{key}: {list(theirs)}`, or remove `{key}` to take the repository's\n"
            f"if the spec is right, say so with `--{key} {','.join(map(str, ours))}`"
        )
        raise error("conflicting-options", message, help, declared.entries[key].span)
