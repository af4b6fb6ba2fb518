"""Independent scores."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from convspec.language.tasks import TagsOptions
from convspec.support.arrays import Array
from convspec.tasks.base import UNFITTED, Fitting, Tail, Task, probabilities
from convspec.tasks.classes import Prediction, Ranking, score_count

if TYPE_CHECKING:
    from convspec.backends.onnx.emitter import Emitter


class Tags(Ranking):
    """`top` has every tag above the threshold."""

    @property
    def labels(self) -> list[str]:
        return [each.label for each in self.top]

    def lines(self) -> list[str]:
        return super().lines() or ["no tags"]

    def to_json(self) -> dict[str, Any]:
        return {"tags": super().to_json()["classes"]}

    def agreement(self, other: Self) -> float:
        ours, theirs = ({each.class_index for each in tags.top} for tags in (self, other))
        return len(ours & theirs) / len(ours | theirs) if ours or theirs else 1


class TagsTask(Task[TagsOptions]):
    tail_name, tail_activation = "probabilities", "sigmoid"

    def takes_labels(self, count: int) -> bool:
        return score_count(self.output) in (None, count)

    def answer(self, output: Array, fitting: Fitting = UNFITTED, top: int = 5) -> Tags:
        scores, shares = output.ravel(), self._probabilities(output)
        above = [
            Prediction(each, self.label(each), float(shares[each]), float(scores[each]))
            for each in np.argsort(-shares, kind="stable").tolist()
            if shares[each] > self.options.threshold
        ]
        return Tags(above, shares)

    def distance(self, reference: Array, other: Array) -> float:
        """The probability that has moved, as a share of all that there is, or of one tag's."""
        ours, theirs = self._probabilities(reference), self._probabilities(other)
        moved = np.abs(ours - theirs).sum() / max(np.maximum(ours, theirs).sum(), 1)
        return float(moved) if moved < 1 else 1

    def tail(self, emit: "Emitter", x: str, fitting: Fitting) -> Tail:
        x, activation = emit.reshape(x, -1), self.output.activation
        if activation not in ("softmax", "sigmoid"):
            x = emit("Exp" if activation == "log_softmax" else "Sigmoid", x)
        return x, "float32", [score_count(self.output) or "tags"]

    def _probabilities(self, output: Array) -> Array:
        return probabilities(output.astype(np.float64).ravel(), self.output.activation, False)
