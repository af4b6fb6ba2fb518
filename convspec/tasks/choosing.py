"""Each output's task: as stated, or else the one reading that there is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from convspec.diagnostics import error
from convspec.diagnostics.wording import count, listing, quoted, shape_text
from convspec.language.tasks import TASKS, TaskOptions
from convspec.tasks.base import Basis, Output, Task
from convspec.tasks.boxes import BoxesTask
from convspec.tasks.classes import ClassesTask
from convspec.tasks.mask import MaskTask
from convspec.tasks.picture import PictureTask
from convspec.tasks.sound import SoundTask
from convspec.tasks.tags import TagsTask
from convspec.tasks.values import ValuesTask

_TASKS: dict[str, type[Task[Any]]] = {
    "classes": ClassesTask,
    "tags": TagsTask,
    "mask": MaskTask,
    "image": PictureTask,
    "audio": SoundTask,
    "boxes": BoxesTask,
    "values": ValuesTask,
}


class Meaning(NamedTuple):
    """What is stated of the outputs. `labels` are for whichever they fit, and `own_labels` for
    one output each."""

    tasks: Mapping[str, TaskOptions] = {}
    labels: tuple[str, ...] = ()
    own_labels: Mapping[str, tuple[str, ...]] = {}


def tasks_for(outputs: Mapping[str, Output], meaning: Meaning, rank: int) -> dict[str, Task[Any]]:
    """`rank` is that of the first input, with its channels."""
    tasks = {
        name: _task(name, each, meaning.tasks.get(name), rank) for name, each in outputs.items()
    }
    for name, labels in meaning.own_labels.items():
        labelled = _labelled(tasks[name], labels, rank)
        if not labelled:
            raise misfit(f"the labels of {quoted(name)}", labels, [outputs[name]])
        tasks[name] = labelled
    fitting = labelled_by(meaning.labels, tasks, rank)
    certain = {name: task for name, task in fitting.items() if task.basis != "labels"}
    return tasks | (certain or (fitting if len(fitting) == 1 else {}))


def labelled_by(
    labels: tuple[str, ...], tasks: Mapping[str, Task[Any]], rank: int
) -> dict[str, Task[Any]]:
    """The outputs with no labels yet that these fit, as the tasks that they would then have."""
    return {
        name: labelled
        for name, task in tasks.items()
        if labels and not task.labels and (labelled := _labelled(task, labels, rank))
    }


def misfit(origin: str, labels: Sequence[str], outputs: Sequence[Output]) -> Exception:
    sizes = [each.shape[0] for each in outputs if each.shape and each.shape[0]]
    message = f"{origin} has {count(len(labels), 'label')}, but the network has "
    help = "give one name on each line, with no header"
    if len(labels) in sizes or not sizes:
        return error("bad-labels", f"{message}no output whose `task` takes that many", help)
    return error("bad-labels", f"{message}{listing(sizes, 'or')} classes", help)


def _task(name: str, output: Output, stated: TaskOptions | None, rank: int) -> Task[Any]:
    if stated:
        sizes = [size or 1 for size in output.shape]
        is_known = all(output.shape) and output.activation != "nms"
        is_one_index = output.activation == "argmax" and stated.kind in ("classes", "tags")
        if is_one_index or (is_known and not stated.suits(sizes)):
            message = (
                f"the task `{stated.kind}` reads {stated.takes}, and {quoted(name)} is "
                f"{shape_text(sizes)}"
            )
            raise error("bad-task", message, "`values` suits any output")
        return _TASKS[stated.kind](output, stated)
    is_picture = len(output.shape) == 3 and output.shape[0] in (1, 3)
    is_map = len(output.shape) == rank > 1
    if _is_list(output, rank):
        is_classes = output.activation in ("softmax", "log_softmax", "sigmoid")
        return (
            _unstated("classes", output, "activation")
            if is_classes
            else _unstated("values", output)
        )
    if is_map and output.activation == "argmax":
        return _unstated("mask", output, "activation")
    if is_map and output.activation in ("softmax", "log_softmax") and output.shape[0] != 1:
        return _unstated("mask", output, "activation")
    if is_picture:
        is_bounded = output.activation in ("sigmoid", "tanh")
        return _unstated("image", output, "activation" if is_bounded else "shape")
    if rank == 2 and output.shape[:1] in ((1,), (2,)) and is_map and output.activation == "tanh":
        return _unstated("audio", output)
    return _unstated("mask" if len(output.shape) == 3 and is_map else "values", output)


def _unstated(kind: str, output: Output, basis: Basis = "shape") -> Task[Any]:
    return _TASKS[kind](output, TASKS[kind].model_construct(), basis=basis)


def _is_list(output: Output, rank: int) -> bool:
    """Flat, or pooled to one position."""
    return len(output.shape) <= 1 or (len(output.shape) == rank and set(output.shape[1:]) == {1})


def _labelled(task: Task[Any], labels: tuple[str, ...], rank: int) -> Task[Any] | None:
    if task.basis == "shape" or (task.basis == "activation" and task.kind == "image"):
        is_list = _is_list(task.output, rank)
        if task.output.activation == "argmax" or (not is_list and len(task.output.shape) != rank):
            return None
        task = _unstated("classes" if is_list else "mask", task.output, "labels")
    return replace(task, labels=labels) if task.takes_labels(len(labels)) else None
