"""A signature in an ONNX file's metadata, and back. docs/deployment.md describes the keys."""

import json
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convspec.analysis.tiling import Overlap, Spacing, Tiling
from convspec.arithmetic.rule import describe
from convspec.arithmetic.sizeset import SizeSet
from convspec.data.port import Port
from convspec.diagnostics import error
from convspec.language.media import ImageOptions, read_audio, read_image
from convspec.language.nested import stated_keys
from convspec.language.tasks import ClassesOptions, TaskOptions, read_task
from convspec.runtime.signature import Signature
from convspec.tasks.base import Output
from convspec.tasks.choosing import Meaning, tasks_for

if TYPE_CHECKING:
    from onnx import ModelProto

#: Names that exporters give to a size that they know nothing of.
_NO_NAME = (None, "", "?", "None", "-1", "*")


def metadata_of(signature: Signature) -> dict[str, str]:
    tasks, tiling = signature.outputs.items(), signature.tiling
    entries = {
        "inputs": {name: _input_entry(port) for name, port in signature.inputs.items()},
        "outputs": {
            name: _without_blanks(
                task=task.basis == "stated" and task.options.written(),
                labels=task.labels and (task.labels == signature.labels or task.labels),
                spacing=[[str(each.stride), each.margin] for each in task.output.spacing or ()],
            )
            for name, task in tasks
        },
        "labels": signature.labels,
        "sizes": {
            name: {"rule": describe(valid), "declared": signature.declared[name], **valid._asdict()}
            for name, valid in signature.sizes.items()
        },
        "tiling": tiling.obstacle or [each._asdict() for each in tiling.axes],
        "vocabulary": {
            name: port.vocabulary for name, port in signature.inputs.items() if port.vocabulary
        },
        "activations": {
            name: task.output.activation for name, task in tasks if task.output.activation
        },
        "bytes_per_input_value": round(signature.bytes_per_input_value, 2),
        "pipeline": signature.pipeline,
    }
    return {
        f"convspec.{key}": json.dumps(value, ensure_ascii=False)
        for key, value in entries.items()
        if value
    }


def _input_entry(port: Port) -> dict[str, Any]:
    entry = _without_blanks(
        audio=port.audio and stated_keys(port.audio), mean=port.mean, std=port.std
    )
    return entry | {"image": stated_keys(port.image)} if port.image else entry


def _without_blanks(**entries: Any) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value}


def signature_in(session: Any, model: "Path | ModelProto | None" = None) -> Signature:
    """From an onnxruntime session. Given the `model` too, another tool's graph is read for what it
    shows of its two ends."""
    meta = session.get_modelmeta()
    try:
        stored = {
            key.removeprefix("convspec."): json.loads(value)
            for key, value in meta.custom_metadata_map.items()
            if key.startswith("convspec.") and key != "convspec.precision"
        }
        signature = _declared(session, stored)
        inputs = signature.inputs
        outputs = {each.name: _output(each, session, stored) for each in session.get_outputs()}
        if "inputs" in stored:
            meaning = _meaning(stored)
        elif "bytes_per_input_value" in stored:
            inputs, meaning = _migrated(inputs, outputs, stored)
        else:
            meaning = Meaning(labels=tuple(map(str, stored.get("labels", ()))))
    except (ValueError, TypeError, LookupError, AttributeError, ZeroDivisionError):
        message = "the model has no batched input, or its metadata is damaged"
        raise error("bad-model", message) from None
    if model is not None and "bytes_per_input_value" not in stored:
        from convspec.runtime.foreign import shown_by

        inputs, outputs = shown_by(model, inputs, outputs)
    rank = len(signature.first_input.shape)
    return signature._replace(inputs=inputs, outputs=tasks_for(outputs, meaning, rank))


def _declared(session: Any, stored: Mapping[str, Any]) -> Signature:
    """All but the outputs."""
    is_pipeline, batch = bool(stored.get("pipeline")), session.get_inputs()[0].shape[0]
    rules, tiling = stored.get("sizes", {}), stored.get("tiling")
    signature = Signature(
        {each.name: _port(each, stored) for each in session.get_inputs()},
        {},
        1 if is_pipeline else batch if isinstance(batch, int) and batch > 0 else None,
        {name: _size_set(rule) for name, rule in rules.items()},
        {name: int(rule["declared"]) for name, rule in rules.items()},
        float(stored.get("bytes_per_input_value", 0)),
        pipeline=is_pipeline,
    )
    if isinstance(tiling, str):
        return signature._replace(tiling=Tiling(obstacle=tiling))
    if tiling:
        return signature._replace(tiling=Tiling(tuple(map(_overlap, tiling))))
    return signature


def _port(declared: Any, stored: Mapping[str, Any]) -> Port:
    entry, is_pipeline = stored.get("inputs", {}).get(declared.name, {}), stored.get("pipeline")
    shape = tuple(
        f"axis {axis} of {declared.name}" if size in _NO_NAME or size == -1 or size == 0 else size
        for axis, size in enumerate(declared.shape)
    )
    element = declared.type.removeprefix("tensor(").removesuffix(")")
    mean, std = (tuple(map(float, entry[key])) if key in entry else None for key in ("mean", "std"))
    image = read_image(entry["image"]) if "image" in entry else None
    return Port(
        shape if is_pipeline else shape[1:],
        {"float": "float32", "double": "float64"}.get(element, element),
        int(stored.get("vocabulary", {}).get(declared.name, 0)) or None,
        image if isinstance(image, ImageOptions) else None,
        read_audio(entry["audio"]) if "audio" in entry else None,
        mean,
        std,
        normalises=bool(mean),
        channels_last=bool(is_pipeline),
    )


def _output(declared: Any, session: Any, stored: Mapping[str, Any]) -> Output:
    sizes = tuple(size if isinstance(size, int) and size > 0 else None for size in declared.shape)
    activation = stored.get("activations", {}).get(declared.name)
    entry = stored.get("outputs", {}).get(declared.name, {})
    if stored.get("pipeline"):
        if activation == "argmax":
            return Output((1, *sizes), activation, None, False, None)
        if declared.type == "tensor(uint8)":
            return Output((sizes[-1], *sizes[:-1]), activation, None, False, -1)
        return Output(sizes, activation, None, False)
    batched = "bytes_per_input_value" in stored or _is_batched(declared.shape, session)
    spacing = tuple(
        Spacing(Fraction(stride), int(margin)) for stride, margin in entry.get("spacing", ())
    )
    return Output(sizes if batched is False else sizes[1:], activation, spacing or None, batched)


def _is_batched(shape: list[Any], session: Any) -> bool | None:
    batch = session.get_inputs()[0].shape[0]
    if shape and shape[0] == batch and batch not in _NO_NAME:
        return True
    may_be = len(shape) > 1 and (shape[0] == 1 or not isinstance(shape[0], int))
    return None if may_be else False


def _meaning(stored: Mapping[str, Any]) -> Meaning:
    entries = stored["outputs"].items()
    return Meaning(
        {name: read_task(entry["task"]) for name, entry in entries if "task" in entry},
        own_labels={
            name: tuple(map(str, stored["labels"] if entry["labels"] is True else entry["labels"]))
            for name, entry in entries
            if "labels" in entry
        },
    )


def _migrated(
    inputs: Mapping[str, Port], outputs: Mapping[str, Output], stored: Mapping[str, Any]
) -> tuple[dict[str, Port], Meaning]:
    """A model of release 0.1 states neither end. This is how that release ran it."""
    ports = dict(inputs)
    for name, port in inputs.items():
        if len(port.shape) == 3 and not port.vocabulary:
            is_fixed = any(isinstance(axis, int) for axis in port.spatial)
            image = ImageOptions.model_construct(range=1, fit="crop" if is_fixed else "pad")
            ports[name] = port._replace(image=image)
    labels = tuple(map(str, stored.get("labels", ())))
    tasks: dict[str, TaskOptions] = {
        name: ClassesOptions.model_construct()
        for name, (shape, activation, *_) in outputs.items()
        if (shape[0] or 2) > 1
        and set(shape[1:]) <= {1}
        and (activation not in ("l2_norm", "tanh") or shape[0] == len(labels))
    }
    return ports, Meaning(tasks, labels)


def _overlap(entry: Mapping[str, Any]) -> Overlap:
    remainders = entry["remainders"] and tuple(map(int, entry["remainders"]))
    return Overlap(
        max(int(entry["align"]), 1), int(entry["before"]), int(entry["after"]), remainders
    )


def _size_set(rule: Mapping[str, Any]) -> SizeSet:
    head, cycle = (
        tuple((int(start), int(stop)) for start, stop in rule[key]) for key in ("head", "cycle")
    )
    return SizeSet(head, int(rule["start"]), max(int(rule["period"]), 1), cycle)
