"""A model's answers held against the truth, or against another model's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from convspec.data.datasets import Dataset, class_indices, is_table, read_dataset
from convspec.diagnostics import Diagnostic, SpecError, error
from convspec.diagnostics.render import printable
from convspec.diagnostics.wording import choices, count, quoted
from convspec.language.stated import Stated
from convspec.language.tasks import ClassesOptions, TaskOptions
from convspec.runtime.results import Note, Result
from convspec.runtime.running import Job
from convspec.tasks.base import Answer, Score, Task
from convspec.tasks.classes import ClassesTask
from convspec.tasks.values import Values

if TYPE_CHECKING:
    from convspec.runtime.session import Session


@dataclass(repr=False)
class Evaluation:
    """The keys of `to_json()` are attributes too: `top1`, `top5`, `miou`, `psnr` and so on."""

    samples: int = 0
    score: Score | None = None
    agreement: float | None = None
    problems: list[Diagnostic] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        agreement = {} if self.agreement is None else {"agreement": self.agreement}
        return {"samples": self.samples} | agreement | (self.score.to_json() if self.score else {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in (figures := self.to_json()):
            raise AttributeError(f"this evaluation has no {name!r}")
        return figures[name]

    def __str__(self) -> str:
        lines = [count(self.samples, "sample")]
        if self.agreement is not None:
            lines.append(f"agreement: {self.agreement:.2%}")
        lines += self.score.lines() if self.score else []
        return "\n".join(map(printable, lines))

    __repr__ = __str__


def evaluate(
    session: "Session",
    data: Sequence[Any],
    against: "Session | None",
    *,
    batch: int | None = None,
    progress: bool = False,
    note: Note = lambda text: None,
    report: Callable[[Diagnostic], None] = lambda problem: None,
) -> Evaluation:
    """Files that cannot be used are left out, and are the result's `problems`."""
    truth = _truth(session, data, note, is_needed=against is None)
    if truth:
        # Each file is a sample of its own, even if there are as many as the model has inputs.
        session, data = truth.session, [(file,) for file in truth.files]
    pairs: dict[str, str] = {}
    if against:
        session, against, pairs = _paired(session, against)
    jobs = [Job(session, data, batch=batch, progress=progress, note=note, report=report)]
    if against:
        jobs.append(Job(against, data, batch=batch))
    score = session.signature.outputs[truth.output].score() if truth else None
    evaluation, agreement = Evaluation(score=score), 0.0
    for results in _side_by_side(jobs):
        ours, theirs = results[0], results[-1]
        if ours.problems or theirs.problems:
            evaluation.problems += ours.problems or theirs.problems
            if not ours.problems:
                for problem in theirs.problems:
                    report(problem)
            continue
        evaluation.samples += 1
        if against:
            agreement += min(_agreement(ours, theirs, *pair) for pair in pairs.items())
        if truth and score:
            score.add(_scored_answer(ours, truth.output), truth.values[ours.position])
    if evaluation.problems and not evaluation.samples:
        raise SpecError(evaluation.problems)
    if not evaluation.samples:
        raise error("bad-data", "no data was given")
    if against:
        evaluation.agreement = agreement / evaluation.samples
    return evaluation


class _Truth(NamedTuple):
    """For each file, what one `output` should be, as its score takes it. The `session` has that
    output's task."""

    session: "Session"
    output: str
    files: list[Path]
    values: Sequence[int] | Sequence[str] | Sequence[Path]


def _truth(session: "Session", data: Sequence[Any], note: Note, is_needed: bool) -> _Truth | None:
    """Beside another model any files will do, though a table that was given must be usable."""
    if is_needed or any(isinstance(each, Path) and is_table(each) for each in data):
        return _matched(session, _dataset(data, note))
    dataset = None
    try:
        dataset = _dataset(data, lambda text: None)
        return _matched(session, dataset)
    except SpecError as problem:
        if dataset and any(task.kind == "classes" for task in session.signature.outputs.values()):
            note(f"the folders are not taken for classes, since {problem.diagnostics[0].message}")
        return None


def _dataset(data: Sequence[Any], note: Note) -> Dataset:
    if len(data) != 1 or not isinstance(data[0], Path):
        help = "give one folder or CSV file; to compare two models on any files, give `--against`"
        raise error("bad-labels", "this data has no labels", help)
    return read_dataset(data[0], note)


def _matched(session: "Session", dataset: Dataset) -> _Truth:
    tasks, has_targets = session.signature.outputs, isinstance(dataset.truths[0], Path)
    kinds = ("mask", "image") if has_targets else ("classes",)
    names = [name for name, task in tasks.items() if task.kind in kinds]
    if not has_targets and not names and len(tasks) == 1:
        # Data with classes says that a lone list of numbers scores them.
        ((name, task),) = tasks.items()
        if task.basis == "shape" and len(task.output.shape) == 1:
            session, names = _restated(session, {name: ClassesOptions.model_construct()}), [name]
    if not names:
        what = "a target" if has_targets else "a class"
        given = choices(dict.fromkeys(task.kind for task in tasks.values()), "and")
        help = f"such data is for the task {choices(kinds)}; if the model has it, give `--task`"
        raise error("bad-labels", f"each file has {what}, but the model gives {given}", help)
    outputs = session.signature.outputs
    if len(names) > 1 and not has_targets:
        names = [name for name in names if _has_classes(outputs[name], dataset)] or names
    if len(names) > 1:
        message = f"the data could be the truth for {choices(names)}"
        raise error("bad-labels", message, "choose one with `--outputs`")
    (name,) = names
    values = dataset.truths if has_targets else _class_indices(outputs[name], dataset)
    return _Truth(session, name, dataset.files, values)


def _class_indices(task: Task[Any], dataset: Dataset) -> list[int]:
    assert isinstance(task, ClassesTask)
    labels = [task.label(index) for index in range(task.classes or len(task.labels))]
    return class_indices(dataset, labels if task.labels else (), task.classes)


def _has_classes(task: Task[Any], dataset: Dataset) -> bool:
    """Whether the task's labels include all of the data's. An index may be of any output."""
    if any(str(each)[0].isdigit() for each in dataset.truths):
        return True
    try:
        _class_indices(task, dataset)
    except SpecError:
        return False
    return True


def _scored_answer(result: Result, name: str) -> Answer:
    answer = result.answers[name]
    if isinstance(answer, Values):
        message = f"{quoted(name)} is far outside 0 to 1, so it is not known to be a picture"
        help = "state its `task`, as `mask` or `image: {range: [0, 255]}`"
        raise error("bad-labels", message, help)
    return answer


def _paired(ours: "Session", theirs: "Session") -> tuple["Session", "Session", dict[str, str]]:
    """The outputs that correspond, by name or in order. One with no task takes its partner's."""
    one, other = ours.signature.outputs, theirs.signature.outputs
    if len(one) != len(other):
        message = f"one model gives {choices(one, 'and')}, and the other {choices(other, 'and')}"
        raise error("conflicting-options", message, "compare models with the same outputs")
    pairs = dict(zip(one, one if one.keys() == other.keys() else other, strict=True))
    for name, partner in pairs.items():
        mine, yours = one[name], other[partner]
        if mine.basis != "shape" and yours.basis == "shape":
            theirs = _restated(theirs, {partner: mine.options})
        elif mine.basis == "shape" and yours.basis != "shape":
            ours = _restated(ours, {name: yours.options})
        elif mine.basis != "shape" and mine.kind != yours.kind:
            message = f"one model gives `{mine.kind}`, and the other `{yours.kind}`"
            raise error("conflicting-options", message, "give both one `--task`")
        sizes = [
            getattr(each.signature.outputs[key], "classes", None)
            for each, key in ((ours, name), (theirs, partner))
        ]
        if mine.kind == "classes" and all(sizes) and sizes[0] != sizes[1]:
            raise error("bad-labels", f"one model has {sizes[0]} classes, and the other {sizes[1]}")
        if mine.labels != yours.labels and sorted(mine.labels) == sorted(yours.labels):
            raise error("bad-labels", "the two models have their classes in different orders")
    return ours, theirs, pairs


def _restated(session: "Session", tasks: dict[str, TaskOptions]) -> "Session":
    return session.replaced(signature=session.signature.stating(Stated(tasks=tasks)))


def _side_by_side(jobs: Sequence[Job]) -> Iterator[Sequence[Result]]:
    """A file that fails in one job may have given several samples in the other."""
    by_file = [
        groupby(job.results("answers", tells_fit=False), lambda result: result.position)
        for job in jobs
    ]
    for groups in zip(*by_file, strict=True):
        yield from zip(*(results for _, results in groups), strict=False)


def _agreement(ours: Result, theirs: Result, name: str, partner: str) -> float:
    one, other = ours.answers[name], theirs.answers[partner]
    if type(one) is not type(other):
        one, other = Values(ours.outputs[name]), Values(theirs.outputs[partner])
    # The other model is the reference.
    return other.agreement(one)
