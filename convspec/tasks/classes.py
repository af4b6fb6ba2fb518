"""Scores of classes that exclude each other."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from convspec.diagnostics.table import table
from convspec.language.tasks import ClassesOptions
from convspec.support.arrays import Array
from convspec.tasks.base import (
    UNFITTED,
    Answer,
    Fitting,
    Output,
    Score,
    Tail,
    Task,
    probabilities,
    short,
)

if TYPE_CHECKING:
    from convspec.backends.onnx.emitter import Emitter

_MOST_LISTED = 10


class Prediction(NamedTuple):
    """`score` is the output as it is."""

    class_index: int
    label: str
    probability: float
    score: float


@dataclass(repr=False, eq=False)
class Ranking(Answer):
    """The `top` classes, best first, and the `probabilities` of all."""

    top: list[Prediction]
    probabilities: Array

    has_file = False

    @property
    def array(self) -> Array:
        return self.probabilities

    def lines(self) -> list[str]:
        return [f"{each.probability:7.2%}  {each.label}" for each in self.top]

    def to_json(self) -> dict[str, Any]:
        keys = ("class", "label", "probability", "score")
        return {"classes": [dict(zip(keys, each, strict=True)) for each in self.top]}

    def rows(self) -> Iterator[list[Any]]:
        for rank, each in enumerate(self.top, 1):
            yield [rank, each.class_index, each.label, short(each.probability), short(each.score)]


class Classes(Ranking):
    """`class_index`, `label` and `probability` are the best class's."""

    @property
    def class_index(self) -> int:
        return self.top[0].class_index

    @property
    def label(self) -> str:
        return self.top[0].label

    @property
    def probability(self) -> float:
        return self.top[0].probability

    def agreement(self, other: Self) -> float:
        return float(self.class_index == other.class_index)


class ClassesTask(Task[ClassesOptions]):
    tail_name, tail_activation = "probabilities", "softmax"

    @property
    def classes(self) -> int | None:
        scores = score_count(self.output)
        return scores and max(scores, 2)

    def takes_labels(self, count: int) -> bool:
        return self.classes in (None, count) or count == score_count(self.output)

    def label(self, index: int) -> str:
        if len(self.labels) == 1:
            return self.labels[0] if index else f"not {self.labels[0]}"
        return super().label(index)

    def answer(self, output: Array, fitting: Fitting = UNFITTED, top: int = 5) -> Classes:
        scores, shares = output.ravel(), self._probabilities(output)
        if len(scores) == 1:
            order, scores = np.argsort(-shares, kind="stable"), scores.repeat(2)
        else:
            # Probabilities round to 1 or 0 long before the scores tie.
            order = np.argsort(-scores.astype(float), kind="stable")
        best = [
            Prediction(index, self.label(index), float(shares[index]), float(scores[index]))
            for index in order[:top].tolist()
        ]
        return Classes(best, shares)

    def distance(self, reference: Array, other: Array) -> float:
        """The share of the probability that has moved to other classes."""
        moved = np.abs(self._probabilities(reference) - self._probabilities(other)).sum() / 2
        return float(moved) if moved < 1 else 1

    def score(self) -> "Accuracy":
        return Accuracy(self)

    def tail(self, emit: "Emitter", x: str, fitting: Fitting) -> Tail:
        x, is_binary = emit.reshape(x, -1), score_count(self.output) == 1
        if self.output.activation not in ("softmax", "sigmoid"):
            x = emit("Sigmoid", x) if is_binary else emit("Softmax", x, axis=0)
        if is_binary:
            x = emit("Concat", emit("Sub", 1.0, x), x, axis=0)
        return x, "float32", [self.classes or "classes"]

    @property
    def tail_labels(self) -> tuple[str, ...]:
        return (self.label(0), self.label(1)) if len(self.labels) == 1 else self.labels

    def _probabilities(self, output: Array) -> Array:
        shares = probabilities(output.astype(np.float64).ravel(), self.output.activation, True)
        return shares if len(shares) > 1 else np.concatenate([1 - shares, shares])


def score_count(output: Output) -> int | None:
    sizes = [size for size in output.shape if size]
    return max(sizes, default=1) if len(sizes) == len(output.shape) else None


class Accuracy(Score):
    def __init__(self, task: ClassesTask) -> None:
        self._task = task
        #: By the true class and the class given.
        self._counts: Counter[tuple[int, int]] = Counter()
        self._in_top_five = 0

    def add(self, answer: Classes, truth: int) -> None:
        self._counts[truth, answer.class_index] += 1
        self._in_top_five += any(each.class_index == truth for each in answer.top[:5])

    def to_json(self) -> dict[str, Any]:
        label, total = self._task.label, self._counts.total()
        samples: Counter[int] = Counter()
        for (truth, _), count in self._counts.items():
            samples[truth] += count
        return {
            "top1": sum(self._counts[each, each] for each in samples) / total,
            "top5": self._in_top_five / total,
            "classes": [
                {
                    "class": index,
                    "label": label(index),
                    "samples": count,
                    "accuracy": self._counts[index, index] / count,
                }
                for index, count in sorted(samples.items())
            ],
            "confusions": [
                {"label": label(truth), "taken_for": label(given), "samples": count}
                for (truth, given), count in self._counts.most_common()
                if truth != given
            ],
        }

    def lines(self) -> list[str]:
        report = self.to_json()
        lines = [f"top-1: {report['top1']:.2%}"]
        if self._task.classes is None or self._task.classes > 5:
            lines.append(f"top-5: {report['top5']:.2%}")
        classes, title = report["classes"], "class"
        if len(classes) > _MOST_LISTED:
            classes = sorted(classes, key=lambda each: (each["accuracy"], -each["samples"]))
            title = f"worst {_MOST_LISTED} of {len(classes):,} classes"
        rows = [
            (each["label"], f"{each['samples']:,}", f"{each['accuracy']:.2%}") for each in classes
        ]
        lines += ["", *table([title, "samples", "accuracy"], rows[:_MOST_LISTED], 1).split("\n")]
        if pairs := [[*map(str, each.values())] for each in report["confusions"][:_MOST_LISTED]]:
            lines += ["", *table(["class", "taken for", "samples"], pairs, 2).split("\n")]
        return lines
