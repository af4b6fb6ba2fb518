"""From a checked spec to its signature: what the spec, its caller and its weights say of it."""

from collections.abc import Sequence

import numpy as np

from convspec.analysis.checker import Checked
from convspec.analysis.ends import stated_tasks
from convspec.data.hub_config import Configuration
from convspec.data.labels import IMAGENET, Labels, origin_of, read_labels
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import listing
from convspec.language.document import Declared, Document
from convspec.language.media import ImageOptions
from convspec.language.options import inner_entry
from convspec.language.spec_files import SpecFiles
from convspec.language.stated import Stated
from convspec.runtime.signature import Signature
from convspec.tasks.choosing import Meaning

#: Configurations round their figures to about this share.
_ROUNDING = 2e-3


def signature_of(
    checked: Checked,
    files: SpecFiles,
    batch: int | None,
    labels: Labels | None,
    published_labels: tuple[str, ...] = (),
) -> Signature:
    document, graph = checked.document, checked.graph
    signature = Signature.of_graph(graph, batch).stating(
        document.overrides.stated._replace(tasks={})
    )
    signature = signature.meaning_by(Meaning(stated_tasks(graph, document)))
    if labels:
        return signature.labelled(read_labels(labels), origin_of(labels))
    header = document.header
    for name, output in (header and header.outputs) or ():
        if output.labels and name in graph.outputs:
            alone = signature._replace(outputs={name: signature.outputs[name]})
            try:
                alone = _labelled(alone, output.labels, files, document)
            except SpecError as problem:
                entry = inner_entry(document.entries["outputs"], [name, "labels"])
                raise problem.at(entry.span) from None
            signature = signature._replace(outputs=signature.outputs | alone.outputs)
    if document.overrides.outputs:
        return signature
    if header and header.labels:
        try:
            signature = _labelled(signature, header.labels, files, document)
        except SpecError as problem:
            raise problem.at(files.span("labels")) from None
    if not signature.labels and signature.fits_labels(published_labels):
        return signature.labelled(published_labels, "the configuration")
    return signature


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


def where_silent(checked: Checked, configuration: Configuration, origin: str) -> Stated:
    """What a configuration adds to a spec with one image input. Raises if they disagree on `mean`
    or `std`, unless the caller has settled it."""
    document = checked.document
    declared, *others = document.inputs.values()
    options, published, caller = declared.options, configuration.stated, document.overrides.stated
    if others or not options or len(options.shape) != 3 or options.dtype != "float32":
        return Stated()
    written = options.image if isinstance(options.image, ImageOptions) else None
    image = {
        key: value
        for key, value in published.image.items()
        if not written or key not in written.model_fields_set
    }
    if any(
        each.kind in ("mask", "image", "boxes")
        for each in stated_tasks(checked.graph, document).values()
    ):
        # A backbone's crop is for its classifier, and would cut these answers short.
        image = {key: value for key, value in image.items() if key not in ("fit", "crop_fraction")}
    stated = options.model_fields_set & {"mean", "std"}
    is_255 = any(value > 2 for key in stated for value in getattr(options, key))
    white = caller.image.get("range") or (written and written.range) or (255 if is_255 else 1)
    order = caller.image.get("order") or image.get("order") or (written.order if written else "rgb")
    is_flipped = order != published.image.get("order", "rgb")
    added: dict[str, tuple[float, ...]] = {}
    for key, values in published.normalisation.items():
        if white == "stored" or len(values) not in (1, options.shape[0].size):
            continue
        values = tuple(round(value * white, 9) for value in values[:: -1 if is_flipped else 1])
        if key not in stated:
            added[key] = values
        elif key not in caller.normalisation:
            _need_agreement(key, getattr(options, key), values, declared, origin)
    return Stated(added.get("mean"), added.get("std"), image)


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
