"""`task`, `labels` and `outputs`: what a network's outputs are called, and what they mean."""

from collections.abc import Sequence
from math import prod
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from convspec.diagnostics.wording import quoted, shape_text
from convspec.language import fields
from convspec.language.fields import BadValueError, Reads, Schema
from convspec.language.media import RATE
from convspec.language.nested import mapping_schema, read_mapping, stated_keys, under
from convspec.language.options import OptionsModel

BoxFormat = Literal["cxcywh", "xyxy"]
_FOREIGN_TASKS = {
    "classify": "classes", "classification": "classes", "multilabel": "tags", "segment": "mask",
    "segmentation": "mask", "detect": "boxes", "detection": "boxes", "regression": "values",
    "embedding": "values", "picture": "image",
}  # fmt: skip


def _low_and_high(value: Any) -> tuple[float, float]:
    bounds = fields.REALS.read(value)
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise fields.refuse("the values of black and white, as in `[0, 255]`", value)
    return bounds[0], bounds[1]


class TaskOptions(OptionsModel):
    """What an output means."""

    kind: ClassVar[str]
    #: The output that the task reads, in words.
    takes: ClassVar[str] = "anything"

    def suits(self, shape: Sequence[int]) -> bool:
        return True

    def unsuited(self, name: str, shape: Sequence[int]) -> str:
        """The message for an output that the task does not suit."""
        return (
            f"the task `{self.kind}` reads {self.takes}, and {quoted(name)} is {shape_text(shape)}"
        )

    def written(self) -> Any:
        """As a spec would have it."""
        return {self.kind: stated_keys(self)} if self.model_fields_set else self.kind


class _ScoresOptions(TaskOptions):
    takes = "one score for each class"

    def suits(self, shape: Sequence[int]) -> bool:
        return prod(shape) == max(shape, default=1)


class ClassesOptions(_ScoresOptions):
    """Scores of classes that exclude each other. One value is a binary classifier."""

    kind = "classes"


class TagsOptions(_ScoresOptions):
    """Independent scores."""

    kind = "tags"
    threshold: Annotated[float, fields.SHARE] = Field(
        0.5, description="A tag is given if its probability is above this."
    )


class MaskOptions(TaskOptions):
    """Class scores at each position. One channel is the foreground."""

    kind = "mask"
    takes = "class scores at each position"

    def suits(self, shape: Sequence[int]) -> bool:
        return len(shape) > 1


class PictureOptions(TaskOptions):
    """A picture."""

    kind = "image"
    takes = "1, 3 or 4 channels on two axes"
    range: Annotated[
        tuple[float, float] | None, Reads(_low_and_high, {"type": "array", "items": fields.NUMBER})
    ] = Field(None, description="The values of black and white: [0, 1], or [-1, 1] after a tanh.")

    def suits(self, shape: Sequence[int]) -> bool:
        return len(shape) == 3 and shape[0] in (1, 3, 4)


class SoundOptions(TaskOptions):
    """Samples of sound, from −1 to 1."""

    kind = "audio"
    takes = "channels on one axis"
    rate: Annotated[int | None, RATE] = Field(
        None, description="Samples a second. By default the input's, times the network's scale."
    )

    def suits(self, shape: Sequence[int]) -> bool:
        return len(shape) == 2


class BoxesOptions(TaskOptions):
    """Boxes in input pixels, each followed by its classes' probabilities."""

    kind = "boxes"
    takes = "[4 + classes, N] or its transpose"
    format: Annotated[BoxFormat, fields.one_of(BoxFormat, {"xywh": "cxcywh"})] = Field(
        "cxcywh", description="A box's centre and size, or its two corners."
    )
    objectness: fields.Flag = Field(
        False, description="Whether a fifth value multiplies the classes' probabilities."
    )
    threshold: Annotated[float, fields.SHARE] = Field(
        0.25, description="A box is kept if its score is above this."
    )
    iou: Annotated[float, fields.SHARE] = Field(
        0.45, description="A box that overlaps a better one of its class by more is dropped."
    )
    most: fields.Count = Field(300, description="The most boxes to give.")

    def suits(self, shape: Sequence[int]) -> bool:
        return len(shape) == 2 and max(shape) > 4 + self.objectness


class ValuesOptions(TaskOptions):
    """Anything else: the numbers, whole."""

    kind = "values"


TASKS: dict[str, type[TaskOptions]] = {
    each.kind: each
    for each in (
        ClassesOptions, TagsOptions, MaskOptions, PictureOptions, SoundOptions, BoxesOptions,
        ValuesOptions,
    )
}  # fmt: skip


def read_task(value: Any) -> TaskOptions:
    """Written like a layer: `mask`, or `{boxes: {iou: 0.5}}`."""
    if not isinstance(value, dict):
        value = {value if isinstance(value, str) else str(value): None}
    if len(value) != 1:
        help = "its options go under it, as in `{boxes: {iou: 0.5}}`"
        raise BadValueError("must be one task", help)
    ((written, options),) = value.items()
    model = TASKS[fields.word(written, TASKS, _FOREIGN_TASKS)]
    with under(written):
        if options and not model.model_fields:
            raise BadValueError("has no options")
        return read_mapping(model, options or {})


def _labels(value: Any) -> str | tuple[str, ...]:
    return fields.each(fields.text, value) if isinstance(value, list) else fields.text(value)


def _task_schema() -> Schema:
    kinds = {
        kind: {"description": model.__doc__, "anyOf": [mapping_schema(model), {"type": "null"}]}
        for kind, model in TASKS.items()
    }
    with_options = {"type": "object", "properties": kinds, "additionalProperties": False}
    return {"anyOf": [{"enum": [*TASKS]}, with_options]}


TASK = Reads(read_task, _task_schema())
LABELS = Reads(_labels, fields.one_or_list(fields.TEXT), as_written=True)
LABELS_HELP = "The class names: a text or JSON file relative to the spec, a list, or `imagenet`."


class OutputOptions(OptionsModel):
    """One of the model's outputs."""

    source: Annotated[str | None, fields.PATH] = Field(
        None, alias="from", description="The layer. By default, the one with the output's name."
    )
    task: Annotated[TaskOptions | None, TASK] = Field(None, description="What the output means.")
    labels: Annotated[str | tuple[str, ...] | None, LABELS] = Field(None, description=LABELS_HELP)


def _outputs(value: Any) -> tuple[tuple[str, OutputOptions], ...]:
    if not isinstance(value, dict):
        return tuple((path, OutputOptions.model_construct()) for path in fields.PATHS.read(value))
    if not value:
        raise BadValueError("is an empty mapping")
    outputs = []
    for name, each in value.items():
        with under(name):
            if not name or not name.isprintable():
                raise BadValueError("cannot name an output", "use printable characters")
            written = each if isinstance(each, dict) else {"from": each or name}
            outputs.append((name, read_mapping(OutputOptions, written)))
    return tuple(outputs)


_BY_NAME = {
    "type": "object",
    "additionalProperties": {"anyOf": [fields.LAYER, mapping_schema(OutputOptions)]},
}
OUTPUTS = Reads(_outputs, {"anyOf": [*fields.PATHS.schema["anyOf"], _BY_NAME]}, as_written=True)
