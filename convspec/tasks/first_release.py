"""An output of a model that release 0.1 compiled, read as that release read it.

Such a model states no task. Its maps are drawn at their own size, whatever the source's was.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from convspec.language.tasks import PictureOptions
from convspec.support.arrays import Array
from convspec.tasks.base import UNFITTED, Answer, Fitting, Output, short
from convspec.tasks.mask import Mask, best_classes
from convspec.tasks.picture import Picture, PictureTask, is_like_a_picture
from convspec.tasks.values import Values, ValuesTask


class FirstReleaseTask(ValuesTask):
    def takes_labels(self, count: int) -> bool:
        return self.output.shape[0] == count

    def answer(self, output: Array, fitting: Fitting = UNFITTED, top: int = 5) -> Answer:
        if output.size == 1:
            return _LoneValue(output)
        if output.ndim != 3 or output.shape[1:] == (1, 1):
            return Values(output)
        if len(output) not in (1, 3):
            labels = [self.label(index) for index in range(len(output))]
            return Mask(best_classes(output, len(output)), labels)
        output, note = np.nan_to_num(output), None
        if not is_like_a_picture(output):
            output = (output - output.min()) / (np.ptp(output) or 1)
            note = "values were stretched from the output's range; `--task` says what they mean"
        task = PictureTask(Output(output.shape), PictureOptions.model_construct())
        return Picture(task.answer(output).array, note)


@dataclass(repr=False, eq=False)
class _LoneValue(Values):
    def rows(self) -> Iterator[list[Any]]:
        yield [1, 0, "", "", short(self.values.item())]
