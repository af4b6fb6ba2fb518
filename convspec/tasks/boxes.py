"""A detector's candidates: the best of each object, in the source image's pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np

from convspec.diagnostics import error
from convspec.diagnostics.wording import count, shape_text
from convspec.language.tasks import BoxesOptions
from convspec.support.arrays import Array
from convspec.tasks.base import UNFITTED, Answer, Fitting, Tail, Task, short

if TYPE_CHECKING:
    from convspec.backends.onnx.emitter import Emitter

#: Two boxes of one class are the same object from this overlap on.
_SAME_OBJECT = 0.5
#: How far a probability may pass 0 or 1, as a quantised one does.
_SLACK = 0.05
_MOST_LISTED = 25


@dataclass(repr=False, eq=False)
class Boxes(Answer):
    """`boxes` is [N, 6], best first: x1, y1, x2, y2, score and class. `labels` has each box's."""

    boxes: Array
    labels: list[str]
    source: Any = None

    @property
    def array(self) -> Array:
        return self.boxes

    def lines(self) -> list[str]:
        lines = [
            f"{score:7.2%}  {label}, from ({x1:.0f}, {y1:.0f}) to ({x2:.0f}, {y2:.0f})"
            for _, label, score, x1, y1, x2, y2 in self.rows()
        ]
        if len(lines) > _MOST_LISTED:
            rest = count(len(lines) - _MOST_LISTED, "more box", "more boxes")
            lines[_MOST_LISTED:] = [f"and {rest}"]
        return lines or ["no boxes"]

    def to_json(self) -> dict[str, Any]:
        return {"boxes": [dict(zip(BoxesTask.columns, row, strict=True)) for row in self.rows()]}

    def rows(self) -> Iterator[list[Any]]:
        for (*corners, score, index), label in zip(self.boxes.tolist(), self.labels, strict=True):
            yield [int(index), label, short(score), *map(short, corners)]

    def write(self, file: IO[bytes]) -> None:
        from convspec.tasks.box_picture import drawn

        if self.source is None:
            message = "boxes are drawn on an image, and this input is an array"
            raise error("cannot-write", message, "write .csv or .json")
        drawn(self.source, self.boxes, self.labels).save(file, "PNG")

    def agreement(self, other: Self) -> float:
        """The share of the boxes of both that pair off."""
        total = len(self.boxes) + len(other.boxes)
        return 2 * len(_pairs(self.boxes, other.boxes)) / total if total else 1


class BoxesTask(Task[BoxesOptions]):
    columns = ("class", "label", "score", "x1", "y1", "x2", "y2")
    tail_name, tail_activation = "boxes", "nms"

    @property
    def _first_class(self) -> int:
        return 5 if self.options.objectness else 4

    @property
    def _is_decided(self) -> bool:
        """Whether the model gives the answer itself, as a `--pipeline` one does."""
        return self.output.activation == "nms"

    def takes_labels(self, count: int) -> bool:
        shape = self.output.shape
        return self._is_decided or self._first_class + count in shape or not any(shape)

    def answer(self, output: Array, fitting: Fitting = UNFITTED, top: int = 5) -> Boxes:
        boxes = output.copy() if self._is_decided else self._best(self.candidates(output))
        # Placements go down and then across, and a box's corners x and then y.
        for columns, where in zip(([1, 3], [0, 2]), fitting.placements, strict=False):
            edges = (boxes[:, columns] - where.offset) * (where.source / where.scaled)
            boxes[:, columns] = edges.clip(0, where.source)
        labels = [self.label(int(index)) for index in boxes[:, 5]]
        return Boxes(boxes, labels, fitting.source)

    def candidates(self, output: Array) -> Array:
        """A row for each candidate. The scores settle the way round if the sizes do not."""
        for axis in self._value_axes(output.shape):
            rows = output if axis == 1 else output.T
            scores = rows[:, 4:]
            if not ((scores < -_SLACK) | (scores > 1 + _SLACK)).any():
                return rows.astype(np.float32)
        message = f"an output of {shape_text(output.shape)} has no probabilities after its boxes"
        raise error("bad-task", message, "`boxes` reads scores that have been through a sigmoid")

    def within(self, output: Array, origin: list[int], part: list[range]) -> Array:
        """A tile's candidates, moved to its `origin`: those whose centres are then in `part`."""
        rows, (top, left) = self.candidates(output), origin
        rows[:, :2] += (left, top)
        if self.options.format == "xyxy":
            rows[:, 2:4] += (left, top)
        corners = self._corners(rows)
        x, y = ((corners[:, :2] + corners[:, 2:]) / 2).T
        down, across = part
        is_inside = (down.start <= y) & (y < down.stop) & (across.start <= x) & (x < across.stop)
        return np.asarray(rows[is_inside])

    def as_output(self, rows: Array) -> Array:
        """Candidates, the way round that the model gives them."""
        return rows if self._value_axes(self.output.shape)[:1] == [1] else rows.T

    def distance(self, reference: Array, other: Array) -> float:
        """The share of the boxes' scores that the other's boxes lack, by score and by overlap."""
        ours, theirs = self.answer(reference).boxes, self.answer(other).boxes
        total = ours[:, 4].sum() + theirs[:, 4].sum()
        shared = sum(
            2 * overlap * min(ours[one, 4], theirs[other, 4])
            for one, other, overlap in _pairs(ours, theirs)
        )
        return max(float(1 - shared / total), 0) if total else 0

    def tail(self, emit: "Emitter", x: str, fitting: Fitting) -> Tail:
        from convspec.tasks.box_tail import box_tail

        if not (axes := self._value_axes(self.output.shape)):
            message = "no axis of a fixed size is long enough for a box and its classes"
            raise error("bad-task", message, f"`boxes` reads {self.options.takes}")
        return box_tail(emit, x, axes[0] == 0, self.options, fitting), "float32", ["boxes", 6]

    def _value_axes(self, shape: tuple[int | None, ...]) -> list[int]:
        """The axes that may hold a candidate's values, the likelier first: a detector has more
        candidates than classes."""
        if len(shape) != 2:
            return []
        declared = self.output.shape if len(self.output.shape) == 2 else shape
        axes = []
        for axis, size in enumerate(shape):
            classes = (size or 0) - self._first_class
            if classes > 0 and len(self.labels) in (0, classes):
                axes.append(axis)
        # Tiles change the number of candidates, so an axis that has its declared size comes first.
        return sorted(axes, key=lambda axis: (declared[axis] != shape[axis], declared[axis] or 0))

    def _corners(self, rows: Array) -> Array:
        if self.options.format == "xyxy":
            return rows[:, :4]
        centre, half = rows[:, :2], rows[:, 2:4] / 2
        return np.hstack([centre - half, centre + half])

    def _best(self, rows: Array) -> Array:
        """Each candidate takes its best class, and gives way to a better one of that class."""
        scores = rows[:, self._first_class :]
        if self.options.objectness:
            scores = scores * rows[:, 4:5]
        best = scores.max(1, initial=0)
        order = np.flatnonzero(best > self.options.threshold)
        order = order[np.argsort(-best[order], kind="stable")]
        classes = scores[order].argmax(1).astype(np.float32)
        waiting = np.column_stack([self._corners(rows[order]), best[order], classes])
        kept: list[Array] = []
        while len(waiting) and len(kept) < self.options.most:
            box, waiting = waiting[0].copy(), waiting[1:]
            kept.append(box)
            waiting = waiting[~(_overlaps(box, waiting) > self.options.iou)]
        return np.array(kept, np.float32).reshape(-1, 6)


def _overlaps(box: Array, others: Array) -> Array:
    """Intersection over union, and 0 with a box of another class."""
    sides = np.minimum(box[2:4], others[:, 2:4]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(1) * (others[:, 5] == box[5])
    union = (box[2:4] - box[:2]).prod() + (others[:, 2:4] - others[:, :2]).prod(1) - shared
    overlaps: Array = np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
    return overlaps


def _pairs(ours: Array, theirs: Array) -> list[tuple[int, int, float]]:
    """Each of our boxes, best first, with the free box of theirs that it overlaps most."""
    pairs, is_free = [], np.ones(len(theirs), bool)
    for index, box in enumerate(ours if len(theirs) else ()):
        # A box that was clipped to nothing overlaps nothing, but may still be the same.
        is_equal = np.isclose(theirs, box, atol=1e-3).all(1)
        overlaps = np.maximum(_overlaps(box, theirs), is_equal) * is_free
        if overlaps[match := int(overlaps.argmax())] >= _SAME_OBJECT:
            is_free[match] = False
            pairs.append((index, match, float(overlaps[match])))
    return pairs
