"""Numbers with no stated meaning."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from convspec.diagnostics import error
from convspec.diagnostics.wording import shape_text
from convspec.language.tasks import ValuesOptions
from convspec.support.arrays import Array
from convspec.tasks.base import UNFITTED, Answer, Fitting, Task, short

_MOST_PRINTED = 64


@dataclass(repr=False, eq=False)
class Values(Answer):
    values: Array

    has_file = False

    @property
    def array(self) -> Array:
        return self.values

    def lines(self) -> list[str]:
        if self.values.size <= _MOST_PRINTED:
            printed = np.array2string(self.values, precision=5).splitlines()
            return [shape_text(self.values.shape), *printed]
        return [f"{self._summary()}, mean {self.values.mean():.4g}"]

    def to_json(self) -> dict[str, Any]:
        return {"values": self.values.tolist()}

    def rows(self) -> Iterator[list[Any]]:
        for index, value in enumerate(self.values.ravel().tolist()):
            yield ["", index, "", "", short(value) if isinstance(value, float) else value]

    def write(self, file: IO[bytes]) -> None:
        help = (
            "state its `task`: `--task mask` for class scores, or "
            "`--task 'image: {range: [0, 255]}'` with the values of black and white\n"
            "to keep the numbers, write .npy, .npz or .json"
        )
        if self.values.ndim != 3 or self.values.shape[1:] == (1, 1):
            help = "write .npy, .csv or .json; for boxes or sound, state its `task`"
        raise error("cannot-write", f"an output of {self._summary()}, is not a picture", help)

    def _summary(self) -> str:
        low, high = (self.values.min(), self.values.max()) if self.values.size else (0, 0)
        return f"{shape_text(self.values.shape)}, from {low:.4g} to {high:.4g}"


class ValuesTask(Task[ValuesOptions]):
    tail_name = "values"

    def answer(self, output: Array, fitting: Fitting = UNFITTED, top: int = 5) -> Answer:
        return Values(output)
