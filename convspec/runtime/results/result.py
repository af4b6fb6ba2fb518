"""What a run gives for one sample."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from convspec.diagnostics import Diagnostic, SpecError
from convspec.support.arrays import Array
from convspec.tasks.base import UNFITTED, Answer, Fitting, Task
from convspec.tasks.values import Values

Note = Callable[[str], None]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The `outputs` and `answers` by name, or the `problems` of files that could not be used.

    `given` has one file, or one for each input, and stands at `position` among the run's.
    `index_in_file` is None unless they hold several samples. `notes` are by topic.
    """

    given: tuple[Any, ...]
    position: int
    tasks: Mapping[str, Task[Any]]
    top: int | None = None
    index_in_file: int | None = None
    fitting: Fitting = UNFITTED
    outputs: Mapping[str, Array] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    problems: tuple[Diagnostic, ...] = ()

    @property
    def name(self) -> str:
        names = (
            str(each) if isinstance(each, Path) else f"item {self.position}" for each in self.given
        )
        index = "" if self.index_in_file is None else f"[{self.index_in_file}]"
        return " + ".join(dict.fromkeys(names)) + index

    @cached_property
    def answers(self) -> dict[str, Answer]:
        return {name: self._answer(name) for name in self.outputs}

    @cached_property
    def told(self) -> dict[str, Answer]:
        """The answers for text. An output whose task is known only from its shape may be drawn,
        but is told as values."""
        return {
            name: Values(output) if self.tasks[name].basis == "shape" else self._answer(name)
            for name, output in self.outputs.items()
        }

    def _answer(self, name: str) -> Answer:
        task = self.tasks[name]
        output = task.output.channels_first(self.outputs[name])
        return task.answer(output, self.fitting, self.top or 5)

    @property
    def answer(self) -> Any:
        """The only output's, or else all of them by name."""
        return self.answers if len(self.answers) > 1 else next(iter(self.answers.values()))

    def noting(self, topic: str, text: str | None) -> "Result":
        if not text:
            return self
        return replace(self, notes=self.notes | {topic: f"{self.name} was {text}"})

    def failed(self, problem: SpecError) -> "Result":
        named = (
            each._replace(message=f"{self.name}: {each.message}") for each in problem.diagnostics
        )
        return replace(self, problems=tuple(named), notes={})

    def __repr__(self) -> str:
        return f"<Result of {self.name}>"
