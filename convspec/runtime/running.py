"""Running a session over files, in order, on every core and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convspec.data.audio import audio_options
from convspec.data.decoding import pixel_count
from convspec.data.images import image_options
from convspec.diagnostics import Diagnostic, error
from convspec.runtime.batches import Batcher, Wanted
from convspec.runtime.given import list_given, medium_of
from convspec.runtime.results import Note, Result
from convspec.support.progress import progress_bar

if TYPE_CHECKING:
    from convspec.runtime.session import Session

#: A file that takes more to decode and run has the machine to itself.
_BYTES_PER_WORKER = 2**28
#: From this many files a core, it pays to load the model again, to run on one core at a time.
_MANY_FILES = 12


class Job:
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
        self.problems: list[Diagnostic] = []
        can_batch = all(task.output.batched for task in self.signature.outputs.values())
        self._batch = self.signature.batch or (batch if can_batch else 1)
        self._progress, self._note, self._report = progress, note, report
        self._noted: set[str] = set()
        self._media = {medium_of(each[0], self.signature.first_input) for each in self.given}
        self._refuse_what_fails_for_every_file()
        if self.signature.note:
            note(self.signature.note)

    def _refuse_what_fails_for_every_file(self) -> None:
        if self.session.tile and self.signature.pipeline:
            message = "a `--pipeline` model runs an image whole, and does not tile"
            raise error("conflicting-options", message, "compile it without `--pipeline`")
        if self._media == {"image"}:
            image_options(self.signature.first_input)
        elif self._media == {"audio"}:
            audio_options(self.signature.first_input)

    def results(self, wanted: Wanted, tells_fit: bool = True) -> Iterator[Result]:
        """In order. With `tells_fit`, a note says how images were made to fit."""
        is_many = len(self.given) > 1
        bar = iter(progress_bar(self.given, "running", "file", self._progress and is_many))
        position = None
        for result in self._in_order(Batcher(self.session, wanted, self._batch, self._progress)):
            if result.position != position:
                position = result.position
                next(bar)
            for topic, text in result.notes.items():
                if topic != "fit" or tells_fit:
                    is_one_of_many = is_many and topic != "answer"
                    self.note(f"{text}; others may be too" if is_one_of_many else text, topic)
            self.problems += result.problems
            for problem in result.problems:
                self._report(problem)
            yield result
        next(bar, None)

    def note(self, text: str, topic: str | None = None) -> None:
        """Say a thing once, however many samples it applies to."""
        if (topic or text) not in self._noted:
            self._noted.add(topic or text)
            self._note(text)

    def _in_order(self, batcher: Batcher) -> Iterator[Result]:
        positions, workers = range(len(self.given)), self.session.engine.threads
        if workers == 1 or len(positions) < 2 or "array" in self._media:
            return batcher.results(self._blanks(positions))
        return self._side_by_side(batcher, positions, workers)

    def _side_by_side(self, batcher: Batcher, positions: range, workers: int) -> Iterator[Result]:
        """Workers decode, run and answer small files, a few ahead of the reader. They leave a chunk
        with a large file to the reader's own thread."""
        from concurrent.futures import Future, ThreadPoolExecutor

        shared = batcher
        if len(positions) >= _MANY_FILES * workers:
            session = self.session.replaced(engine=self.session.engine.single_threaded)
            shared = replace(batcher, session=session)
        size = self._batch or min(self._usual_batch(batcher), max(len(positions) // workers, 1))

        def work(chunk: range) -> list[Result]:
            if all(map(self._is_small, chunk)):
                return list(shared.results(self._blanks(chunk)))
            return []

        def finished(chunk: range, future: Future[list[Result]]) -> Iterable[Result]:
            return future.result() or batcher.results(self._blanks(chunk))

        pool = ThreadPoolExecutor(workers)
        ahead: deque[tuple[range, Future[list[Result]]]] = deque()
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

    def _blanks(self, positions: range) -> Iterator[Result]:
        for position in positions:
            yield Result(self.given[position], position, self.signature.outputs, self.top)

    @property
    def _keeps_size(self) -> bool:
        fit = self.signature.fit_of(self.signature.first_input)
        return bool(self.session.tile) or fit in ("pad", "tile")

    def _usual_batch(self, batcher: Batcher) -> int:
        if self._keeps_size:
            return 1
        sizes = self.signature.at_declared_size(self.signature.first_input.shape)
        return batcher.size_for(prod(filter(None, sizes)))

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
