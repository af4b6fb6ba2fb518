"""Class scores at each position."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np

from convspec.diagnostics import error
from convspec.diagnostics.table import table
from convspec.diagnostics.wording import shape_text
from convspec.language.tasks import MaskOptions
from convspec.support.arrays import Array
from convspec.tasks import maps
from convspec.tasks.base import UNFITTED, Answer, Fitting, Score, Tail, Task, probabilities

if TYPE_CHECKING:
    from convspec.backends.onnx.emitter import Emitter

#: The index of a pixel that has no class, as in Pascal VOC.
VOID = 255
_MOST_LISTED = 25


def colour_of(index: int) -> tuple[int, int, int]:
    return index * 231 % 256, index * 97 % 256, index * 47 % 256


@dataclass(repr=False, eq=False)
class Mask(Answer):
    """`indices` has each position's class, and `labels` each class's name."""

    indices: Array
    labels: list[str]
    note: str | None = None

    @property
    def array(self) -> Array:
        return self.indices

    @cached_property
    def shares(self) -> dict[int, float]:
        """Of the positions, for each class that has any, largest first."""
        counts = np.sum([_counts(part, len(self.labels)) for part in _strips(self.indices)], 0)
        order = np.argsort(-counts, kind="stable").tolist()
        return {each: float(counts[each] / self.indices.size) for each in order if counts[each]}

    def lines(self) -> list[str]:
        shares = [f"{share:7.2%}  {self.labels[index]}" for index, share in self.shares.items()]
        return [f"a mask of {shape_text(self.indices.shape)}", *shares[:_MOST_LISTED]]

    def to_json(self) -> dict[str, Any]:
        shares = [
            {"class": index, "label": self.labels[index], "share": share}
            for index, share in self.shares.items()
        ]
        return {"shares": shares, "mask": self.indices.tolist()}

    def write(self, file: IO[bytes]) -> None:
        from PIL import Image

        if self.indices.ndim != 2:
            message = f"a mask of {shape_text(self.indices.shape)} is not a picture"
            raise error("cannot-write", message, "write .json, or .npy for the scores")
        image = Image.fromarray(self.indices)
        if self.indices.dtype == np.uint8:
            image.putpalette([part for index in range(256) for part in colour_of(index)])
        image.save(file, "PNG")

    def agreement(self, other: Self) -> float:
        if self.indices.shape != other.indices.shape:
            return 0
        return np.count_nonzero(self.indices == other.indices) / self.indices.size


class MaskTask(Task[MaskOptions]):
    """One channel of whole numbers, or from an argmax, is taken as the indices themselves."""

    tail_name, tail_activation = "mask", "argmax"
    is_map = True

    @property
    def classes(self) -> int:
        if self._is_decided:
            return len(self.labels) or VOID
        return max(self.output.shape[0] or 0, len(self.labels), 2)

    def takes_labels(self, count: int) -> bool:
        channels = self.output.shape[0]
        return channels in (None, count) or (channels == 1 and count == 2) or self._is_decided

    @property
    def _is_decided(self) -> bool:
        return self.output.activation == "argmax"

    def label(self, index: int) -> str:
        is_foreground = self.output.shape[0] == 1 and not self._is_decided
        if is_foreground and len(self.labels) < 2 and index < 2:
            return ("background", *(self.labels or ["foreground"]))[index]
        return super().label(index)

    def answer(self, output: Array, fitting: Fitting = UNFITTED, top: int = 5) -> Mask:
        labels = [self.label(index) for index in range(self._classes_in(output))]
        if len(fitting.placements) != 2 or output.ndim != 3:
            return Mask(self._indices(output), labels)
        ways = maps.ways_back(fitting, output.shape[1:], self.output.spacing, keep_scale=False)
        if output.dtype.kind == "f" and not self._holds_indices(output) and maps.resamples(ways):
            planes = (maps.plane_back(each.astype(np.float32), ways) for each in output)
            indices = best_classes(planes, len(output), self._threshold)
        else:
            indices = maps.plane_back(self._indices(output), ways, smooth=False)
        if fitting.fit == "crop":
            indices = indices.astype(_index_dtype(len(labels) + 1))
        notes = [self._stretch_note(output, fitting), maps.coverage_note(ways, fitting.placements)]
        if indices.shape != tuple(each.source for each in fitting.placements):
            void = np.iinfo(indices.dtype).max
            indices = np.pad(indices, _uncovered(ways, fitting), constant_values=void)
            notes.append(f"a mask has {void} there")
        return Mask(indices, labels, "; ".join(filter(None, notes)) or None)

    def _stretch_note(self, output: Array, fitting: Fitting) -> str | None:
        """With no `spacing`, a map is taken to span the input. Sizes that are not in a whole ratio
        show that its cells were rounded or cut, at edges that only the layers could tell."""
        cells, sizes = output.shape[1:], [each.size for each in fitting.placements]
        is_whole_ratio = all(max(pair) % min(pair) == 0 for pair in zip(cells, sizes, strict=True))
        if self.output.origin == "convspec" or is_whole_ratio:
            return None
        return (
            f"the model does not say where its map of {shape_text(cells)} lies on an input of "
            f"{shape_text(sizes)}, so it is stretched over all of it; `import` finds its place"
        )

    def condensed(self, output: Array) -> Array:
        # Scores are enlarged before they are compared, so a coarse map is kept as it is.
        is_fine = self.output.spacing and all(each.stride == 1 for each in self.output.spacing)
        return self._indices(output)[None] if is_fine else output

    def distance(self, reference: Array, other: Array) -> float:
        """One less the soft IoU of the probabilities, over the classes that either gives."""
        if self.basis == "shape" or self._is_decided:
            return super().distance(reference, other)
        ours, theirs = (
            probabilities(each, self.output.activation, True).reshape(len(each), -1)
            for each in (reference, other)
        )
        if len(ours) == 1:
            ours, theirs = np.vstack([1 - ours, ours]), np.vstack([1 - theirs, theirs])
        given = np.union1d(ours.argmax(0), theirs.argmax(0))
        ours, theirs = ours[given], theirs[given]
        iou = (np.minimum(ours, theirs).sum(1) / np.maximum(ours, theirs).sum(1)).mean()
        return float(1 - iou) if iou > 0 else 1

    def score(self) -> "MeanIoU":
        return MeanIoU(self)

    def tail(self, emit: "Emitter", x: str, fitting: Fitting) -> Tail:
        from convspec.backends.onnx.terms import sizes_of, vector

        if len(self.output.shape) != 3:
            shape = shape_text(size or "?" for size in self.output.shape)
            message = f"a pipeline lays a mask over its image, and this one is {shape}"
            raise error("bad-task", message, "give it two spatial axes, or state `task: values`")
        ways = maps.ways_back(
            fitting, sizes_of(emit, x, self.output.shape)[1:], self.output.spacing, keep_scale=False
        )
        x = maps.tensor_back(emit, x, ways)
        if self.output.shape[0] == 1:
            x = emit("Greater", x, self._threshold)
        else:
            x = emit("ArgMax", x, axis=1)
        x = emit.cast(emit("Squeeze", x, [0, 1]), "int32")
        before, after = zip(*_uncovered(ways, fitting), strict=True)
        dtype = _index_dtype(self.classes + (fitting.fit == "crop"))
        x = emit("Pad", x, vector(emit, [*before, *after]), np.int32(np.iinfo(dtype).max))
        return emit.cast(x, dtype), dtype, ["height", "width"]

    @property
    def tail_labels(self) -> tuple[str, ...]:
        return tuple(map(self.label, range(self.classes)))

    @property
    def _threshold(self) -> float:
        return 0.5 if self.output.activation == "sigmoid" else 0.0

    def _indices(self, output: Array) -> Array:
        if not self._holds_indices(output):
            return best_classes(output, len(output), self._threshold)
        is_ours = self.output.origin == "convspec"
        return np.asarray(output[0], None if is_ours else _index_dtype(self._classes_in(output)))

    def _holds_indices(self, output: Array) -> bool:
        return len(output) == 1 and (output.dtype.kind != "f" or self._is_decided)

    def _classes_in(self, output: Array) -> int:
        """Indices may run past the labels. A pipeline's void is no class."""
        if not self._holds_indices(output):
            return max(self.classes, len(output))
        if self.output.origin == "convspec":
            highest = output.max(where=output != np.iinfo(output.dtype).max, initial=0)
            return max(self.classes, int(highest) + 1)
        return max(self.classes, int(output.max()) + 1)


def best_classes(scores: Iterable[Array], count: int, threshold: float = 0) -> Array:
    """From a plane of scores for each of `count` classes, or from the foreground's alone. It takes
    one plane at a time, which is faster than `argmax` and holds only two of them."""
    planes = iter(scores)
    best = next(planes)
    if count == 1:
        return np.asarray(best > threshold, np.uint8)
    indices = np.zeros(best.shape, _index_dtype(count))
    for index, plane in enumerate(planes, 1):
        indices[plane > best] = index
        if index < count - 1:
            best = np.maximum(best, plane)
    return indices


def _index_dtype(values: int) -> str:
    """What `fit: crop` leaves out is void: the type's largest value, which no class may have."""
    return "uint8" if values <= 256 else "uint16"


def _uncovered(ways: list[maps.WayBack], fitting: Fitting) -> list[tuple[Any, Any]]:
    return [
        (way.covered_from, where.source - way.covered_from - way.final)
        for way, where in zip(ways, fitting.placements, strict=True)
    ]


def _strips(array: Array) -> list[Array]:
    """Counting widens each value to 8 bytes, so it goes a part at a time."""
    return np.array_split(array.ravel(), array.size // 2**22 + 1)


def _counts(indices: Array, classes: int) -> Array:
    return np.bincount(indices, minlength=classes)[:classes]


class MeanIoU(Score):
    """Over all pixels together, and over the classes that are present or given."""

    def __init__(self, task: MaskTask) -> None:
        self._task = task
        # For each class: its pixels, those given to it, those that are both, and those given to it
        # that the target marks 255.
        self._counts = np.zeros((4, task.classes), np.int64)

    def add(self, answer: Mask, truth: Path) -> None:
        from convspec.data.targets import read_mask

        target, classes = read_mask(truth, answer.indices.shape), self._task.classes
        for wanted, given in zip(_strips(target), _strips(answer.indices), strict=True):
            is_void = (wanted == VOID) & (classes <= VOID)
            marked, wanted, given = given[is_void], wanted[~is_void], given[~is_void]
            if wanted.size and not 0 <= wanted.min() <= wanted.max() < classes:
                wrong = wanted.max() if wanted.min() >= 0 else wanted.min()
                message = f"{truth} holds the index {wrong}, and the model has {classes} classes"
                help = f"a mask's pixel values are class indices, or {VOID} for pixels to leave out"
                raise error("bad-labels", message, help)
            parts = (wanted, given, wanted[wanted == given], marked)
            self._counts += [_counts(each, classes) for each in parts]

    def to_json(self) -> dict[str, Any]:
        wanted, given, both, marked = self._counts.copy()
        if len(wanted) == 2 and not wanted[1]:
            # Black and white masks, with no 1 in any of them: 255 is the foreground.
            wanted[1], both[1], given = marked.sum(), marked[1], given + marked
        unions = (wanted + given - both).tolist()
        ious = {index: int(both[index]) / union for index, union in enumerate(unions) if union}
        if not ious:
            raise error("bad-labels", f"every pixel of the masks is {VOID}, and so is left out")
        return {
            "miou": sum(ious.values()) / len(ious),
            "pixel_accuracy": sum(both.tolist()) / sum(wanted.tolist()),
            "classes": [
                {"class": index, "label": self._task.label(index), "iou": iou}
                for index, iou in ious.items()
            ],
        }

    def lines(self) -> list[str]:
        report = self.to_json()
        rows = [(each["label"], f"{each['iou']:.2%}") for each in report["classes"]]
        return [
            f"mean IoU: {report['miou']:.2%}",
            f"pixel accuracy: {report['pixel_accuracy']:.2%}",
            "",
            *table(["class", "IoU"], rows, 1).split("\n"),
        ]
