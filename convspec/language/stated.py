"""What a caller states of a model's two ends, by flags or keywords, over what its file says."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypedDict

from convspec.diagnostics import Source, error
from convspec.diagnostics.wording import choices, did_you_mean, quoted
from convspec.language import fields, yaml_reader
from convspec.language.media import RATE, AudioOptions, ImageOptions, read_audio
from convspec.language.nested import read_argument, read_mapping, stated_keys
from convspec.language.tasks import TASKS, TaskOptions, read_task
from convspec.language.tree import to_data


class Keywords(TypedDict, total=False):
    """`task` is written as in a spec. For several outputs it maps each name to its task."""

    mean: Any
    std: Any
    range: int | str | None
    order: str | None
    fit: str | None
    crop_fraction: float | None
    interpolation: str | None
    rate: int | None
    task: Any


class Stated(NamedTuple):
    """`image` holds keys of an input's `image`. In `tasks`, the empty name is the only output's."""

    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    image: Mapping[str, Any] = {}
    rate: int | None = None
    tasks: Mapping[str, TaskOptions] = {}

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Stated":
        for key in keywords.keys() - Keywords.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {key!r}")
        given = {key: value for key, value in keywords.items() if value is not None}
        given = yaml_reader.plain_data(given) if given else {}
        mean, std = (
            read_argument(reader.read, _numbers(given.pop(key)), key) if key in given else None
            for key, reader in (("mean", fields.REALS), ("std", fields.POSITIVES))
        )
        rate = read_argument(RATE.read, given.pop("rate"), "rate") if "rate" in given else None
        tasks = _tasks(given.pop("task", []))
        image = read_argument(lambda value: read_mapping(ImageOptions, value), given, "image")
        return cls(mean, std, stated_keys(image), rate, tasks)

    def over(self, other: "Stated") -> "Stated":
        """These statements, and the other's wherever these are silent."""
        return Stated(
            self.mean or other.mean,
            self.std or other.std,
            {**other.image, **self.image},
            self.rate or other.rate,
            {**other.tasks, **self.tasks},
        )

    @property
    def normalisation(self) -> dict[str, tuple[float, ...]]:
        return {key: value for key, value in (("mean", self.mean), ("std", self.std)) if value}

    def for_input(self, rank: int, ranks: Collection[int]) -> "Stated":
        """Of inputs with these `ranks`. Beside an image, `mean` and `std` are the image's alone."""
        return self._replace(mean=None, std=None) if rank != 3 and 3 in ranks else self

    def image_over(self, written: ImageOptions | None) -> ImageOptions | None:
        """None stands for `image: unknown`, which only the scale of the pixels settles."""
        if written is None and not (self.normalisation or "range" in self.image):
            return None
        keys = stated_keys(written) if written else {}
        return read_mapping(ImageOptions, {**keys, **self.image})

    def audio_over(self, written: AudioOptions | None) -> AudioOptions | None:
        keys = stated_keys(written) if written else {}
        if self.rate:
            keys["rate"] = self.rate
        if keys and "fit" in self.image:
            keys["fit"] = self.image["fit"]
        return read_argument(read_audio, keys, "audio") if keys else None

    def tasks_of(self, outputs: Collection[str]) -> dict[str, TaskOptions]:
        """The stated tasks, by the names of a model's outputs."""
        tasks = {}
        for name, task in self.tasks.items():
            if not name and len(outputs) > 1:
                message = f"the task must name its output, as there are {choices(outputs, 'and')}"
                help = f"write it as in `--task {next(iter(outputs))}={task.kind}`"
                raise error("conflicting-options", message, help)
            if name and name not in outputs:
                help = did_you_mean(name, outputs) or f"its outputs are {choices(outputs, 'and')}"
                raise error("unknown-name", f"the model has no output {quoted(name)}", help)
            tasks[name or next(iter(outputs))] = task
        return tasks


def _numbers(value: Any) -> Any:
    """A flag's `0.5,0.5,0.5`, with or without brackets, as a list."""
    return re.split(r"\s*,\s*|\s+", value.strip("[]() ")) if isinstance(value, str) else value


def _tasks(given: Any) -> dict[str, TaskOptions]:
    """From one task, a mapping of them by output, or flags of the form `NAME=TASK`."""
    written: dict[str, Any] = {}
    if isinstance(given, dict):
        written = {"": given} if _is_one_task(given) else given
    else:
        for text in given if isinstance(given, list) else [given]:
            name, _, task = str(text).rpartition("=")
            written[name] = task and to_data(yaml_reader.parse(Source("--task", task), []))
    return {name: read_argument(read_task, task, "task") for name, task in written.items()}


def _is_one_task(given: dict[str, Any]) -> bool:
    """`{boxes: {iou: 0.5}}` is, but `{mask: image}` gives the task of an output called `mask`."""
    if len(given) != 1:
        return False
    ((key, value),) = given.items()
    are_options = value is None or (isinstance(value, dict) and TASKS.keys().isdisjoint(value))
    return key in TASKS and are_options
