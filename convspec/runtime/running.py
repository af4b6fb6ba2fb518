"""Running a session over files, on every core and in bounded memory."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from convspec.data.audio import audio_options
from convspec.data.decoding import pixel_count
from convspec.data.images import image_options
from convspec.diagnostics import Diagnostic, SpecError, error
from convspec.runtime.results import Note, Result
from convspec.runtime.samples import Sample, list_given, medium_of, samples_of
from convspec.runtime.tile_plan import plan_for
from convspec.runtime.tiles import run_tiles, strides_of
from convspec.support.arrays import Array
from convspec.support.progress import progress_bar

if TYPE_CHECKING:
    from convspec.runtime.session import Session

_BATCH = 8
#: Of activations. Samples past this gain nothing from company, and lose the cache.
_BYTES_PER_BATCH = 2**22
#: A file that takes more to decode and run has the machine to itself.
_BYTES_PER_WORKER = 2**28
#: From this many files a core, it pays to load the model again, to run on one core at a time.
_MANY_FILES = 12
#: What the reader will use: the raw outputs, the answers, or those of the answers that can be told
#: in words. Answers are made beside the run, and a tiled output is kept only as far as they need.
Wanted = Literal["outputs", "answers", "words"]
#: A result that has no outputs yet, and its sample.
_Waiting = tuple[Result, Sample]


class Run:
    """A file that cannot be used gives a result with `problems`, which `report` hears of at once,
    and the run goes on."""

    def __init__(
        self,
        session: "Session",
        data: Iterable[Any],
        *,
        batch: int | None = None,
        top: int | None = None,
        progress: bool = False,
        note: Note = lambda text: None,
        report: Callable[[Diagnostic], None] = lambda problem: None,
    ) -> None:
        self.session, self.signature = session, session.signature
        self.given = list_given(data, self.signature, note)
        self.top = top
        self._wanted: Wanted = "outputs"
        self.problems: list[Diagnostic] = []
        self._batch = self.signature.batch or batch
        if not all(task.output.batched for task in self.signature.outputs.values()):
            self._batch = self.signature.batch or 1
        self._progress, self._note, self._report = progress, note, report
        self._noted: set[str] = set()
        if self.signature.note:
            note(self.signature.note)
        # Said once, and not for each file.
        port = self.signature.first_input
        self._media = {medium_of(each[0], port) for each in self.given}
        if self._media == {"image"}:
            image_options(port)
        elif self._media == {"audio"}:
            audio_options(port)

    def results(self, wanted: Wanted, tells_fit: bool = True) -> Iterator[Result]:
        """In order. With `tells_fit`, a note says how images were made to fit."""
        self._wanted = wanted
        shown = self._progress and len(self.given) > 1
        steps, done = iter(progress_bar(self.given, "running", "file", shown)), -1
        for result in self._all_results():
            for _ in range(done, done := result.position):
                next(steps)
            for topic, text in result.notes.items():
                if topic != "fit" or tells_fit:
                    alike = (
                        "; others may be too" if len(self.given) > 1 and topic != "answer" else ""
                    )
                    self.note(f"{text}{alike}", topic)
            self.problems += result.problems
            for problem in result.problems:
                self._report(problem)
            yield result
        next(steps, None)

    def note(self, text: str, topic: str | None = None) -> None:
        """Say a thing once, however many samples it applies to."""
        if (topic or text) not in self._noted:
            self._noted.add(topic or text)
            self._note(text)

    def _all_results(self) -> Iterator[Result]:
        """Small files are decoded, run and answered side by side, a few ahead of the reader."""
        positions, workers = range(len(self.given)), self.session.engine.threads
        if workers == 1 or len(positions) < 2 or "array" in self._media:
            yield from self._results(self.session, positions)
            return
        from concurrent.futures import Future, ThreadPoolExecutor

        is_many = len(positions) >= _MANY_FILES * workers
        engine = self.session.engine.single_threaded if is_many else self.session.engine
        shared = self.session.replaced(engine=engine)
        size = self._batch or min(self._usual_batch(), max(len(positions) // workers, 1))

        def work(chunk: range) -> list[Result] | None:
            return list(self._results(shared, chunk)) if all(map(self._is_small, chunk)) else None

        def finished(chunk: range, future: Future[list[Result] | None]) -> Iterable[Result]:
            return future.result() or self._results(self.session, chunk)

        pool = ThreadPoolExecutor(workers)
        ahead: deque[tuple[range, Future[list[Result] | None]]] = deque()
        try:
            for start in positions[::size]:
                chunk = positions[start : start + size]
                ahead.append((chunk, pool.submit(work, chunk)))
                if len(ahead) > 2 * workers:
                    yield from finished(*ahead.popleft())
            while ahead:
                yield from finished(*ahead.popleft())
        finally:
            pool.shutdown(cancel_futures=True)

    @property
    def _keeps_size(self) -> bool:
        fit = self.signature.fit_of(self.signature.first_input)
        return bool(self.session.tile) or fit in ("pad", "tile")

    def _usual_batch(self) -> int:
        shape = self.signature.first_input.shape
        if self._keeps_size:
            return 1
        return self._batch_size(
            prod(
                self.signature.declared.get(each, 1) if isinstance(each, str) else each
                for each in shape
            )
        )

    def _batch_size(self, values: int) -> int:
        if self._batch or self.session.engine.provider != "cpu":
            return self._batch or _BATCH
        affordable = _BYTES_PER_BATCH / (values * max(self.signature.bytes_per_input_value, 16))
        return max(min(_BATCH, int(affordable)), 1)

    def _is_small(self, position: int) -> bool:
        item, port = self.given[position][0], self.signature.first_input
        if not isinstance(item, Path):
            cells = prod(getattr(item, "shape", None) or item.size)
        elif medium_of(item, port) == "image":
            cells = pixel_count(item)
        else:
            cells = item.stat().st_size if item.is_file() else 0
        per_value = max(self.signature.bytes_per_input_value, 32) if self._keeps_size else 2
        return bool(3 * cells * per_value <= _BYTES_PER_WORKER)

    def _results(self, session: "Session", positions: range) -> Iterator[Result]:
        """Neighbouring samples of one shape run together."""
        waiting: list[_Waiting] = []
        for position in positions:
            blank = Result(self.given[position], position, self.signature.outputs, self.top)
            try:
                for sample in samples_of(blank.given, self.signature, bool(session.tile)):
                    result = replace(blank, index_in_file=sample.index_in_file).noting(
                        "fit", sample.note
                    )
                    if waiting and not self._can_join(waiting, sample):
                        yield from self._run(session, waiting)
                    waiting.append((result, sample))
                    if not self._can_join(waiting, sample):
                        yield from self._run(session, waiting)
            except SpecError as problem:
                yield from self._run(session, waiting)
                yield blank.failed(problem)
        yield from self._run(session, waiting)

    def _can_join(self, waiting: list[_Waiting], sample: Sample) -> bool:
        shapes, first = _shapes(sample), waiting[0][1]
        has_room = len(waiting) < self._batch_size(sum(map(prod, shapes)))
        return has_room and shapes == _shapes(first) and not (sample.is_tiled or first.is_tiled)

    def _run(self, session: "Session", waiting: list[_Waiting]) -> list[Result]:
        """Runs and empties `waiting`. If a batch fails, each sample is tried alone."""
        batch = waiting.copy()
        waiting.clear()
        try:
            return self._answered(session, batch) if batch else []
        except SpecError as problem:
            if len(batch) == 1:
                return [batch[0][0].failed(problem)]
            return [result for each in batch for result in self._run(session, [each])]

    def _answered(self, session: "Session", batch: Sequence[_Waiting]) -> list[Result]:
        result, sample = batch[0]
        is_stated = all(task.basis != "shape" for task in result.tasks.values())
        if len(batch) == 1 and (plan := plan_for(sample, self.signature, session.tile)):
            outputs = run_tiles(
                lambda tile: self._computed(session, [tile])[0],
                sample.canvases,
                self.signature.outputs,
                plan,
                self._wanted == "answers" or (self._wanted == "words" and is_stated),
                self._progress and threading.current_thread() is threading.main_thread(),
            )
            if plan.tiles > 1:
                result = result.noting("blend" if plan.reason else "tiles", plan.note)
            return [self._finished(result, sample, outputs, plan.whole)]
        session.need_memory(sum(prod(shape) for _, each in batch for shape in _shapes(each)))
        inputs = [
            {name: each.read() for name, each in sample.canvases.items()} for _, sample in batch
        ]
        return [
            self._finished(result, sample, outputs, next(iter(sample.canvases.values())).size)
            for (result, sample), outputs in zip(
                batch, self._computed(session, inputs), strict=True
            )
        ]

    def _computed(
        self, session: "Session", samples: list[dict[str, Array]]
    ) -> list[dict[str, Array]]:
        """From and to channels first. A fixed batch is filled up with copies."""
        filled = samples + samples[-1:] * ((self.signature.batch or 0) - len(samples))
        batch = {}
        for name, port in self.signature.inputs.items():
            arrays = [port.in_layout(each[name]) for each in filled]
            batch[name] = arrays[0][None] if len(arrays) == 1 else np.stack(arrays)
            _refuse_nan(batch[name])
        outputs, tasks = session.run_batch(batch), self.signature.outputs
        return [
            {
                name: task.output.channels_first(outputs[name][index, ...])
                for name, task in tasks.items()
            }
            for index in range(len(samples))
        ]

    def _finished(
        self, result: Result, sample: Sample, outputs: Mapping[str, Array], size: Sequence[int]
    ) -> Result:
        """With what came of the padding cut off."""
        extent, cut = next(iter(sample.canvases.values())).extent, dict(outputs)
        for name, task in self.signature.outputs.items():
            if tuple(size) != extent and (strides := strides_of(task, outputs[name], size)):
                axes = zip(outputs[name].shape[1:], size, extent, strides, strict=True)
                kept = [
                    max(cells - (whole - own) // stride, 1) for cells, whole, own, stride in axes
                ]
                cut[name] = outputs[name][(slice(None), *map(slice, kept))]
        placements = [
            each._replace(size=own)
            for each, own in zip(sample.frame.placements, extent, strict=False)
        ]
        given = {name: result.tasks[name].output.as_given(each) for name, each in cut.items()}
        frame = sample.frame._replace(placements=placements)
        result = replace(result, outputs=given, frame=frame, notes=dict(result.notes))
        if self._wanted != "outputs":
            answers = result.answers if self._wanted == "answers" else result.told
            notes = [answer.note for answer in answers.values() if answer.note]
            result.notes.update({"answer": notes[0]} if notes else {})
        return result


def _refuse_nan(array: Array) -> None:
    if array.dtype.kind == "f" and not max(array.max(), -array.min()) <= np.finfo(np.float32).max:
        raise error("bad-data", "it holds NaN, or values too large for float32")


def _shapes(sample: Sample) -> list[tuple[int, ...]]:
    return [canvas.shape for canvas in sample.canvases.values()]
