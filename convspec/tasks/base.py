"""What every task and every answer has."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np

from convspec.analysis.tiling import Spacing
from convspec.data.fitting import Placement
from convspec.diagnostics import error
from convspec.diagnostics.render import printable
from convspec.language.media import Fit
from convspec.language.tasks import TaskOptions
from convspec.support import file_kinds
from convspec.support.arrays import Array
from convspec.support.files import PathLike, check_output, whole_or_nothing

if TYPE_CHECKING:
    from convspec.backends.onnx.emitter import Emitter

Basis = Literal["stated", "labels", "activation", "shape"]
#: What wrote a model's file. Only this release's files state their two ends.
Origin = Literal["convspec", "release 0.1", "another tool"]
#: An answer in ONNX: its tensor, type and shape.
Tail = tuple[str, str, list[int | str]]
_Options = TypeVar("_Options", bound=TaskOptions, covariant=True)


class Output(NamedTuple):
    """What is known of an output before its meaning. `shape` is channels first, with no batch axis,
    and has None for a size that varies. `activation` is the one that its values last went through,
    if that bounds or decides them. The model's own tensor may have its channels last, or no axis
    for them, and may not be `batched`; that is None where its file does not say."""

    shape: tuple[int | None, ...]
    activation: str | None = None
    spacing: tuple[Spacing, ...] | None = None
    batched: bool | None = True
    channel_axis: Literal[0, -1] | None = 0
    origin: Origin = "convspec"

    def channels_first(self, given: Array) -> Array:
        if self.channel_axis is None:
            return given[None]
        return np.moveaxis(given, -1, 0) if self.channel_axis else given

    def as_given(self, array: Array) -> Array:
        if self.channel_axis is None:
            return array.squeeze(0)
        return np.moveaxis(array, 0, -1) if self.channel_axis else array


class Fitting(NamedTuple):
    """How a sample was made from its `source`, to take an answer back to it. An array has no
    `placements`. `rate` is that of the sound that the network hears."""

    source: Any = None
    placements: Sequence[Placement] = ()
    fit: Fit | None = None
    is_bgr: bool = False
    rate: int | None = None


UNFITTED = Fitting()


class Answer(ABC):
    """`np.asarray` of an answer gives its numbers."""

    #: The kind of file that `save` writes, if the answer `has_file`.
    suffix: ClassVar[str] = ".png"
    has_file: ClassVar[bool] = True
    #: What a reader should be told of how the answer was made.
    note: str | None = None

    @property
    @abstractmethod
    def array(self) -> Array: ...

    @abstractmethod
    def lines(self) -> list[str]:
        """For the terminal."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    def rows(self) -> Iterator[list[Any]]:
        """For a CSV file, under its task's `columns`."""
        help = "write .npy, .npz, .json or .png"
        raise error("cannot-write", "a map has no rows for a CSV file", help)

    def write(self, file: IO[bytes]) -> None:
        help = "write .csv, .json or .npy; if it is a picture or a mask, state its `task`"
        raise error("cannot-write", "this answer is not a picture", help)

    def save(self, path: PathLike) -> None:
        """As a PNG file, or a WAV file for a sound."""
        kind = file_kinds.WAV if self.suffix == ".wav" else file_kinds.PNG
        if Path(path).suffix.lower() != self.suffix:
            raise error("cannot-write", f"cannot write {path}", f"end its name in {self.suffix}")
        with whole_or_nothing(check_output(path, kind)) as file:
            self.write(file)

    def agreement(self, other: Self) -> float:
        """The share of this answer that the other gives too."""
        return 1 - relative_distance(self.array, other.array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)

    def __str__(self) -> str:
        return "\n".join(map(printable, self.lines()))

    def __repr__(self) -> str:
        first, *rest = self.lines()
        summary = " ".join(printable(first).split())
        return f"<{type(self).__name__}: {summary}{', …' if rest else ''}>"


class Score(ABC):
    """Answers held against the truth, one sample at a time."""

    @abstractmethod
    def add(self, answer: Any, truth: Any) -> None:
        """`truth` is a class's index, or the path of a target file."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @abstractmethod
    def lines(self) -> list[str]: ...


@dataclass(frozen=True)
class Task(ABC, Generic[_Options]):
    """The meaning of one output. Its methods take that output for one sample, channels first.

    `basis` says where the task came from: a statement, the labels or last activation, or only the
    output's shape, which is relied on for a picture and nothing else.
    """

    output: Output
    options: _Options
    labels: tuple[str, ...] = ()
    basis: Basis = "stated"

    #: Of a CSV file, after `file` and `output`.
    columns: ClassVar[tuple[str, ...]] = ("rank", "class", "label", "probability", "score")
    #: Of its answer in a `--pipeline` model, and of the last function that made that answer.
    tail_name: ClassVar[str]
    tail_activation: ClassVar[str | None] = None
    #: Whether the answer has a value for each position of the input.
    is_map: ClassVar[bool] = False

    @property
    def kind(self) -> str:
        return self.options.kind

    def takes_labels(self, count: int) -> bool:
        """Whether this many names fit the output."""
        return False

    def label(self, index: int) -> str:
        return self.labels[index] if index < len(self.labels) else f"class {index}"

    @abstractmethod
    def answer(self, output: Array, fitting: Fitting = UNFITTED, top: int = 5) -> Answer: ...

    def condensed(self, output: Array) -> Array:
        """Less of a tile's output, position by position, from which `answer` gives the same."""
        return output

    def distance(self, reference: Array, other: Array) -> float:
        """How far one output is from another in the task's own terms, from 0 to 1."""
        return relative_distance(reference, other)

    def score(self) -> Score | None:
        """None if there is no truth to hold this task's answers against."""
        return None

    def tail(self, emit: "Emitter", x: str, fitting: Fitting) -> Tail:
        """The answer in ONNX, from the output with a batch of one."""
        return emit("Squeeze", x, [0]), "float32", [size or "" for size in self.output.shape]

    @property
    def tail_labels(self) -> tuple[str, ...]:
        """Of that answer, which may have classes that the output only implies."""
        return self.labels

    def after_tail(self) -> Self:
        """The task of an output that is already that answer."""
        output = Output((), self.tail_activation)
        return replace(self, output=output, labels=self.tail_labels, basis="stated")


def relative_distance(reference: Array, other: Array) -> float:
    """The difference, as a share of the reference's spread about its mean, and at most 1."""
    if reference.size != other.size:
        return 1
    reference = reference.astype(np.float64).ravel()
    gap = np.linalg.norm(reference - other.ravel())
    spread = gap and (np.linalg.norm(reference - reference.mean()) or np.linalg.norm(reference))
    return float(gap / spread) if gap < spread else float(gap != 0)


def probabilities(scores: Array, activation: str | None, exclusive: bool) -> Array:
    """Over the first axis. Nothing is applied twice."""
    if activation in ("softmax", "sigmoid"):
        return scores
    with np.errstate(all="ignore"):
        if activation == "log_softmax" or (exclusive and len(scores) > 1):
            raised = np.exp(scores - scores.max(0))
            return np.asarray(raised / raised.sum(0))
        return np.asarray(1 / (1 + np.exp(-scores)))


def short(number: float) -> float:
    """As many digits as float32 has."""
    return float(f"{number:.7g}")
