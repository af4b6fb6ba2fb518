"""From samples to their results on one session: in batches, or one at a time in tiles."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import quoted
from convspec.runtime.results import Result
from convspec.runtime.samples import Sample, samples_of
from convspec.runtime.tile_plan import TilePlan, plan_for
from convspec.runtime.tiles import run_tiles, without_padding
from convspec.support.arrays import Array
from convspec.tasks.base import Task

if TYPE_CHECKING:
    from convspec.runtime.session import Session

_BATCH = 8
#: Of activations. A larger batch is no faster, since it no longer fits in the cache.
_BYTES_PER_BATCH = 2**22
#: What the reader will use of a `Result`. Answers are made beside the run, and a tiled output is
#: kept only as far as they need, unless the raw outputs are wanted too.
Wanted = Literal["outputs", "answers", "told", "told and outputs"]
#: A result that has no outputs yet, and its sample.
_Waiting = tuple[Result, Sample]


@dataclass(frozen=True)
class Batcher:
    """`size` is the number of samples in a batch, if that is not left open."""

    session: "Session"
    wanted: Wanted
    size: int | None
    progress: bool

    def results(self, blanks: Iterable[Result]) -> Iterator[Result]:
        """Reads what each blank result was given. Neighbouring samples of a shape run together."""
        waiting: list[_Waiting] = []
        for blank in blanks:
            try:
                for sample in samples_of(blank.given, self.session.signature, self.session.tile):
                    if waiting and not self._can_join(waiting, sample):
                        yield from self._flush(waiting)
                    result = replace(blank, index_in_file=sample.index_in_file)
                    waiting.append((result.noting("fit", sample.note), sample))
                    # A full batch runs now, so that it is not held while the next file is read.
                    if not self._can_join(waiting, sample):
                        yield from self._flush(waiting)
            except SpecError as problem:
                yield from self._flush(waiting)
                yield blank.failed(problem)
        yield from self._flush(waiting)

    def size_for(self, values: int) -> int:
        """The number of samples in a batch, if each has this many values."""
        if self.size or self.session.engine.provider != "cpu":
            return self.size or _BATCH
        sample_bytes = values * max(self.session.signature.bytes_per_input_value, 16)
        return max(min(_BATCH, int(_BYTES_PER_BATCH / sample_bytes)), 1)

    def _can_join(self, waiting: list[_Waiting], sample: Sample) -> bool:
        _, first = waiting[0]
        if sample.is_tiled or first.is_tiled or _shapes(sample) != _shapes(first):
            return False
        return len(waiting) < self.size_for(sample.values)

    def _flush(self, waiting: list[_Waiting]) -> list[Result]:
        """Runs and empties `waiting`. If a batch fails, each sample is tried alone."""
        batch = waiting.copy()
        waiting.clear()
        try:
            return self._run(batch) if batch else []
        except SpecError as problem:
            if len(batch) > 1:
                return [result for each in batch for result in self._flush([each])]
            ((result, _),) = batch
            return [result.failed(problem)]

    def _run(self, batch: Sequence[_Waiting]) -> list[Result]:
        samples = [sample for _, sample in batch]
        if len(batch) == 1:
            plan = plan_for(samples[0], self.session.signature, self.session.tile)
            if plan:
                return [self._run_in_tiles(*batch[0], plan)]
        self.session.need_memory(sum(sample.values for sample in samples))
        computed = self._computed([sample.read() for sample in samples])
        return [
            self._finished(result, sample, outputs, sample.main_canvas.size)
            for (result, sample), outputs in zip(batch, computed, strict=True)
        ]

    def _run_in_tiles(self, result: Result, sample: Sample, plan: TilePlan) -> Result:
        are_told = self.wanted == "told" and all(map(self._is_answered, result.tasks.values()))
        outputs = run_tiles(
            lambda region: self._computed([sample.read(region)])[0],
            result.tasks,
            plan,
            condense=self.wanted == "answers" or are_told,
            progress=self.progress and threading.current_thread() is threading.main_thread(),
        )
        if plan.tiles > 1:
            result = result.noting("blend" if plan.reason else "tiles", plan.note)
        return self._finished(result, sample, outputs, plan.whole)

    def _computed(self, samples: list[dict[str, Array]]) -> list[dict[str, Array]]:
        """From and to channels first. A fixed batch is filled up with copies."""
        signature = self.session.signature
        copies = [samples[-1] for _ in range(len(samples), signature.batch or 0)]
        batch = {}
        for name, port in signature.inputs.items():
            arrays = [port.in_layout(each[name]) for each in samples + copies]
            batch[name] = arrays[0][None] if len(arrays) == 1 else np.stack(arrays)
            _need_float32(batch[name])
        outputs = self.session.run_batch(batch)
        for name, task in signature.outputs.items():
            if self._is_answered(task) and task.kind != "values" and _has_nan(outputs[name]):
                message = f"the model gives NaN in {quoted(name)}, so there is no answer"
                help = "check its weights and the input's scale; `-o OUT.npz` keeps the numbers"
                raise error("bad-data", message, help)
        return [
            {
                name: task.output.channels_first(outputs[name][index, ...])
                for name, task in signature.outputs.items()
            }
            for index in range(len(samples))
        ]

    def _is_answered(self, task: Task[Any]) -> bool:
        return self.wanted == "answers" or (self.wanted != "outputs" and task.basis != "shape")

    def _finished(
        self, result: Result, sample: Sample, outputs: Mapping[str, Array], size: Sequence[int]
    ) -> Result:
        """`size` is that of the input as it was run, with its padding."""
        extent = sample.main_canvas.extent
        unpadded = {
            name: task.output.as_given(without_padding(task, outputs[name], size, extent))
            for name, task in result.tasks.items()
        }
        placements = [
            placement._replace(size=length)
            for placement, length in zip(sample.fitting.placements, extent, strict=False)
        ]
        fitting = sample.fitting._replace(placements=placements)
        result = replace(result, outputs=unpadded, fitting=fitting, notes=dict(result.notes))
        if self.wanted != "outputs":
            answers = result.answers if self.wanted == "answers" else result.told
            for answer in answers.values():
                if answer.note:
                    result.notes.setdefault("answer", answer.note)
        return result


def _need_float32(array: Array) -> None:
    if array.dtype.kind == "f" and not max(array.max(), -array.min()) <= np.finfo(np.float32).max:
        raise error("bad-data", "it holds NaN, or values too large for float32")


def _has_nan(array: Array) -> bool:
    return array.dtype.kind == "f" and bool(np.isnan(array.max(initial=0)))


def _shapes(sample: Sample) -> list[tuple[int, ...]]:
    return [canvas.shape for canvas in sample.canvases.values()]
