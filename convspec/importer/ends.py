"""The top level of the spec: its inputs and outputs, how files are fed, and what answers mean."""

from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from convspec.arithmetic.window import one_or_each
from convspec.data.labels import IMAGENET, imagenet_classes
from convspec.data.port import Port
from convspec.diagnostics.wording import choices, quoted
from convspec.importer.draft_layer import DraftLayer, short
from convspec.importer.model import OnnxModel
from convspec.importer.translating import Translation
from convspec.language.nested import stated_keys
from convspec.language.stated import Stated
from convspec.runtime.signature import Signature

_MOST_COLOURS = 4


class KnownClasses(NamedTuple):
    """What is known from elsewhere of a classifier: how many classes it has, and their names."""

    number: int | None = None
    labels: Sequence[str] = ()


class Names(NamedTuple):
    """The spec's names for the model's inputs and outputs, in order, and the paths of the outputs'
    layers. An input has None if it is the only one, and needs none. `paths` is empty if the only
    output is the last layer, as `output`."""

    inputs: list[str | None]
    outputs: list[str]
    paths: list[str]


class Ends(NamedTuple):
    """`inputs` and `outputs` hold their options, by the model's names. `labels` is the text of the
    labels' file, if there is one."""

    inputs: Mapping[str, Mapping[str, Any]]
    outputs: Mapping[str, Mapping[str, Any]]
    labels: str = ""
    notes: Sequence[str] = ()

    @classmethod
    def bare(cls, translation: Translation) -> "Ends":
        """Only what the model computes."""
        inputs = {name: layer.options for name, layer in translation.inputs.items()}
        return cls(inputs, {name: {} for name in translation.outputs})

    def top_level(self, names: Names, weights: Path | None = None) -> dict[str, Any]:
        inputs = {
            name: options if len(options) > 1 else options["shape"]
            for name, options in zip(names.inputs, self.inputs.values(), strict=True)
        }
        top: dict[str, Any] = {"input": inputs[None]} if None in inputs else {"inputs": inputs}
        if weights:
            top["weights"] = _beside(weights)
        meanings = [*self.outputs.values()]
        if len(meanings) == 1:
            top |= meanings[0]
            meanings = [{}]
        if names.paths and names.paths == names.outputs and not any(meanings):
            top["outputs"] = names.paths
        elif names.paths:
            top["outputs"] = {
                name: {"from": path, **meaning} if meaning else path
                for name, path, meaning in zip(names.outputs, names.paths, meanings, strict=True)
            }
        return top


def described(
    model: OnnxModel,
    signature: Signature,
    translation: Translation,
    stated: Stated,
    classes: KnownClasses,
    labels_file: Path,
) -> Ends:
    """What the model says of itself, with what the caller states over that."""
    ports = signature.stating(stated._replace(tasks={})).inputs
    inputs = {name: _input(layer, ports[name]) for name, layer in translation.inputs.items()}
    notes = (
        [_how_to_feed(stated)] if any(x.get("image") == "unknown" for x in inputs.values()) else []
    )
    own = signature.meaning
    tasks = {**own.tasks, **stated.tasks_of(translation.outputs)}
    outputs, text = dict[str, dict[str, Any]](), ""
    for name, layer in translation.outputs.items():
        shape, labels = layer.shapes[0][1:], own.own_labels.get(name, ())
        options = outputs[name] = {}
        if len(translation.outputs) == 1 and shape == (classes.number,):
            options["task"], labels = "classes", tuple(classes.labels)
        if name in model.class_axes:
            options["task"] = "classes" if prod(shape[1:]) == 1 else "mask"
        if name in tasks:
            options["task"] = tasks[name].written()
        if not labels or options.get("task") in ("values", "image", "audio"):
            continue
        if labels == tuple(imagenet_classes().values()):
            options["labels"] = IMAGENET
        elif not text and _are_plain_lines(labels):
            options["labels"], text = _beside(labels_file), "".join(f"{x}\n" for x in labels)
        else:
            options["labels"] = [*labels]
    return Ends(inputs, outputs, text, notes)


def _input(layer: DraftLayer, port: Port) -> dict[str, Any]:
    options = dict(layer.options)
    if not port.normalises and (port.mean or port.std):
        # The stated numbers are applied first, and then the model's own.
        mean, std = np.array(port.mean or [0]), np.array(port.std or [1])
        mean, std = mean + std * options.get("mean", 0), std * options.get("std", 1)
        for key, values, neutral in (("mean", mean, 0), ("std", std, 1)):
            if (values != neutral).any():
                options[key] = one_or_each(map(short, values))
    if "dtype" in options:
        return options
    if layer.rank == 1 and port.audio:
        options["audio"] = stated_keys(port.audio)
    if layer.rank == 2 and port.image:
        keys = stated_keys(port.image)
        written = [tuple(np.ravel(options.get(key, 0))) for key in ("mean", "std")]
        if port.range != Port((), mean=written[0], std=written[1]).range:
            keys["range"] = port.range
        options |= {"image": keys} if keys else {}
    elif layer.rank == 2 and layer.channels <= _MOST_COLOURS:
        options["image"] = "unknown"
    return options


def _how_to_feed(stated: Stated) -> str:
    note = (
        f"the model does not say how pixels are scaled, so the spec has {quoted('image: unknown')} "
        f"and takes only arrays. For image files, give `--mean` and `--std`, or `--range`"
    )
    return f"{note}; {choices(stated.image, 'and')} will then be kept" if stated.image else note


def _are_plain_lines(labels: Sequence[str]) -> bool:
    """Whether a text file gives them back, and is not taken for JSON or a numbered list."""
    are_lines = all(each and each == each.strip() and each.isprintable() for each in labels)
    return are_lines and labels[0][0] not in "{[" and not all(x[0].isdigit() for x in labels)


def _beside(file: Path) -> str:
    """A path relative to the spec. One that starts with `~` would be read from the home folder."""
    return f"./{file.name}" if file.name.startswith("~") else file.name
