"""A signature in an ONNX file's metadata, and back. docs/deployment.md describes the keys."""

import json
from collections.abc import Iterable, Mapping
from fractions import Fraction
from math import inf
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
from convspec.tasks.base import Origin, Output, Task
from convspec.tasks.choosing import Meaning, tasks_for

if TYPE_CHECKING:
    from onnx import ModelProto

#: The nodes that `--pipeline` puts round a network have names that start with this.
PIPELINE_NODE_PREFIX = "pipeline:"
#: Names that exporters give to a size that they know nothing of.
_NO_NAME = (None, "", "?", "None", "-1", "*", -1, 0)
_KEYS = (
    "inputs", "outputs", "labels", "sizes", "tiling", "vocabulary", "activations",
    "bytes_per_input_value", "pipeline",
)  # fmt: skip


def metadata_of(signature: Signature) -> dict[str, str]:
    tasks, tiling = signature.outputs.items(), signature.tiling
    entries = {
        "inputs": {name: _input_entry(port) for name, port in signature.inputs.items()},
        "outputs": {name: _output_entry(task, signature.labels) for name, task in tasks},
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
    entry: dict[str, Any] = {}
    if port.audio:
        entry["audio"] = stated_keys(port.audio)
    if port.mean:
        entry["mean"] = port.mean
    if port.std:
        entry["std"] = port.std
    if port.image:
        entry["image"] = stated_keys(port.image)
    return entry


def _output_entry(task: Task[Any], shared_labels: tuple[str, ...]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    if task.basis == "stated":
        entry["task"] = task.options.written()
    if task.labels:
        entry["labels"] = True if task.labels == shared_labels else task.labels
    if task.output.spacing:
        entry["spacing"] = [[str(each.stride), each.margin] for each in task.output.spacing]
    return entry


def signature_in(session: Any, model: "Path | ModelProto | None" = None) -> Signature:
    """From an onnxruntime session. Given the `model` too, a file that does not state its two ends
    has its graph read for what it shows of them."""
    if not session.get_inputs() or not all(each.shape for each in session.get_inputs()):
        help = "export it with inputs that each start with a batch axis"
        raise error("bad-model", "the model has no input, or one with no batch axis", help)
    texts = session.get_modelmeta().custom_metadata_map
    try:
        stored = {
            key: json.loads(texts[f"convspec.{key}"]) for key in _KEYS if f"convspec.{key}" in texts
        }
        signature = _declared(session, stored)
        inputs = signature.inputs
        outputs = {each.name: _output(each, session, stored) for each in session.get_outputs()}
        if (origin := _origin(stored)) == "convspec":
            meaning = _meaning(stored)
        elif origin == "release 0.1":
            inputs, meaning = _of_first_release(inputs, outputs, stored)
        else:
            meaning = Meaning(labels=tuple(map(str, stored.get("labels", ()))))
        is_sound = _is_consistent(signature, outputs.values())
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
        is_sound = False
    if not is_sound:
        raise error("bad-model", "the model's metadata is damaged", "compile it again")
    if model is not None and origin != "convspec":
        from convspec.runtime.foreign import shown_by

        inputs, outputs = shown_by(model, inputs, outputs, origin)
    signature = signature._replace(inputs=inputs)
    return signature._replace(outputs=tasks_for(outputs, meaning, signature.rank))


def _origin(stored: Mapping[str, Any]) -> Origin:
    if "inputs" in stored:
        return "convspec"
    return "release 0.1" if "bytes_per_input_value" in stored else "another tool"


def _is_consistent(signature: Signature, outputs: Iterable[Output]) -> bool:
    """Whether the figures that a run computes with are possible ones for this model."""
    overlaps = signature.tiling.axes
    if any(each.align < 1 or each.before < 0 or each.after < 0 for each in overlaps):
        return False
    for output in outputs:
        strides = [each.stride for each in output.spacing or ()]
        if strides and (len(strides) != len(output.shape) - 1 or min(strides) <= 0):
            return False
        if overlaps and len(overlaps) != len(strides):
            return False
    are_sizes = all(size > 0 for size in signature.declared.values())
    return are_sizes and 0 <= signature.bytes_per_input_value < inf


def _declared(session: Any, stored: Mapping[str, Any]) -> Signature:
    """All but the outputs."""
    is_pipeline, batch = bool(stored.get("pipeline")), session.get_inputs()[0].shape[0]
    rules, tiling = stored.get("sizes", {}), stored.get("tiling")
    signature = Signature(
        {each.name: _port(each, stored) for each in session.get_inputs()},
        {},
        1 if is_pipeline else fixed_size(batch),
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
        f"axis {axis} of {declared.name}" if size in _NO_NAME else size
        for axis, size in enumerate(declared.shape)
    )
    mean, std = (tuple(map(float, entry[key])) if key in entry else None for key in ("mean", "std"))
    image = read_image(entry["image"]) if "image" in entry else None
    return Port(
        shape if is_pipeline else shape[1:],
        dtype_of(declared),
        int(stored.get("vocabulary", {}).get(declared.name, 0)) or None,
        image if isinstance(image, ImageOptions) else None,
        read_audio(entry["audio"]) if "audio" in entry else None,
        mean,
        std,
        normalises=bool(mean),
        channels_last=bool(is_pipeline),
    )


def _output(declared: Any, session: Any, stored: Mapping[str, Any]) -> Output:
    sizes = tuple(map(fixed_size, declared.shape))
    activation = stored.get("activations", {}).get(declared.name)
    entry = stored.get("outputs", {}).get(declared.name, {})
    if stored.get("pipeline"):
        if activation == "argmax":
            return Output((1, *sizes), activation, batched=False, channel_axis=None)
        if declared.type == "tensor(uint8)":
            return Output((sizes[-1], *sizes[:-1]), activation, batched=False, channel_axis=-1)
        return Output(sizes, activation, batched=False)
    origin = _origin(stored)
    batched = origin != "another tool" or _is_batched(declared.shape, session)
    spacing = tuple(
        Spacing(Fraction(stride), int(margin)) for stride, margin in entry.get("spacing", ())
    )
    shape = sizes if batched is False else sizes[1:]
    return Output(shape, activation, spacing or None, batched, origin=origin)


def dtype_of(declared: Any) -> str:
    """NumPy's name for the type of an input or output that onnxruntime lists."""
    name: str = declared.type.removeprefix("tensor(").removesuffix(")")
    return {"float": "float32", "double": "float64"}.get(name, name)


def fixed_size(size: Any) -> int | None:
    return size if isinstance(size, int) and size > 0 else None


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


def _of_first_release(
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
    tasks: dict[str, TaskOptions] = {}
    for name, output in outputs.items():
        is_list = output.shape[0] != 1 and set(output.shape[1:]) <= {1}
        is_embedding = output.activation in ("l2_norm", "tanh") and output.shape[0] != len(labels)
        if is_list and not is_embedding:
            tasks[name] = ClassesOptions.model_construct()
    return ports, Meaning(tasks, labels)


def _overlap(entry: Mapping[str, Any]) -> Overlap:
    remainders = entry["remainders"] and tuple(map(int, entry["remainders"]))
    return Overlap(int(entry["align"]), int(entry["before"]), int(entry["after"]), remainders)


def _size_set(rule: Mapping[str, Any]) -> SizeSet:
    head, cycle = (
        tuple((int(start), int(stop)) for start, stop in rule[key]) for key in ("head", "cycle")
    )
    return SizeSet(head, int(rule["start"]), max(int(rule["period"]), 1), cycle)
