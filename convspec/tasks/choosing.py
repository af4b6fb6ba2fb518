"""Each output's task: as stated, or else the one reading that there is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

from convspec.diagnostics import error
from convspec.diagnostics.wording import count, listing, quoted
from convspec.language.tasks import TASKS, TaskOptions, ValuesOptions
from convspec.tasks.base import Basis, Output, Task

#: Each kind's module and class. A command imports only those that its model has.
_TASKS = {
    "classes": ("classes", "ClassesTask"),
    "tags": ("tags", "TagsTask"),
    "mask": ("mask", "MaskTask"),
    "image": ("picture", "PictureTask"),
    "audio": ("sound", "SoundTask"),
    "boxes": ("boxes", "BoxesTask"),
    "values": ("values", "ValuesTask"),
}


class Meaning(NamedTuple):
    """What is stated of the outputs. `labels` are for whichever they fit, and `own_labels` for
    one output each."""

    tasks: Mapping[str, TaskOptions] = {}
    labels: tuple[str, ...] = ()
    own_labels: Mapping[str, tuple[str, ...]] = {}


def tasks_for(outputs: Mapping[str, Output], meaning: Meaning, rank: int) -> dict[str, Task[Any]]:
    """`rank` is that of the main input, with its channels."""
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
        _need_suited(name, output, stated)
        return _class_of(stated.kind)(output, stated)
    if output.origin == "release 0.1":
        from convspec.tasks.first_release import FirstReleaseTask

        return FirstReleaseTask(output, ValuesOptions.model_construct(), basis="shape")
    kind, basis = _only_reading(output, rank)
    return _unstated(kind, output, basis)


def _class_of(kind: str) -> type[Task[Any]]:
    module, name = _TASKS[kind]
    task: type[Task[Any]] = getattr(import_module(f"convspec.tasks.{module}"), name)
    return task


def _need_suited(name: str, output: Output, task: TaskOptions) -> None:
    sizes = [size or 1 for size in output.shape]
    is_known = all(output.shape) and output.activation != "nms"
    is_one_index = output.activation == "argmax" and task.kind in ("classes", "tags")
    if is_one_index or (is_known and not task.suits(sizes)):
        raise error("bad-task", task.unsuited(name, sizes), "`values` suits any output")


def _only_reading(output: Output, rank: int) -> tuple[str, Basis]:
    shape, activation = output.shape, output.activation
    is_softmax = activation in ("softmax", "log_softmax")
    if _is_list(output, rank):
        if is_softmax or activation == "sigmoid":
            return "classes", "activation"
        return "values", "shape"
    is_map = len(shape) == rank
    if is_map and (activation == "argmax" or (is_softmax and shape[0] != 1)):
        return "mask", "activation"
    if len(shape) == 3 and shape[0] in (1, 3):
        return "image", "activation" if activation in ("sigmoid", "tanh") else "shape"
    if is_map and rank == 2 and shape[0] in (1, 2) and activation == "tanh":
        return "audio", "shape"
    return "mask" if is_map and rank == 3 else "values", "shape"


def _unstated(kind: str, output: Output, basis: Basis) -> Task[Any]:
    return _class_of(kind)(output, TASKS[kind].model_construct(), basis=basis)


def _is_list(output: Output, rank: int) -> bool:
    """Flat, or pooled to one position."""
    return len(output.shape) <= 1 or (len(output.shape) == rank and set(output.shape[1:]) == {1})


def _labelled(task: Task[Any], labels: tuple[str, ...], rank: int) -> Task[Any] | None:
    """None if they do not fit. They make classes or a mask of an output whose task is in doubt."""
    is_in_doubt = task.basis == "shape" or (task.basis == "activation" and task.kind == "image")
    if is_in_doubt and task.output.origin != "release 0.1":
        is_list = _is_list(task.output, rank)
        if task.output.activation == "argmax" or (not is_list and len(task.output.shape) != rank):
            return None
        task = _unstated("classes" if is_list else "mask", task.output, "labels")
    return replace(task, labels=labels) if task.takes_labels(len(labels)) else None
