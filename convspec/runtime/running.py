"""Running a session over files, in batches and in bounded memory."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from convspec.diagnostics import Diagnostic, SpecError, error
from convspec.diagnostics.wording import choices
from convspec.runtime import images, results
from convspec.runtime.data import Samples, list_sources, read_samples
from convspec.runtime.results import Note, Result
from convspec.runtime.session import Session
from convspec.support import file_kinds
from convspec.support.arrays import Array
from convspec.support.files import PathLike, check_output
from convspec.support.progress import progress_bar

_BATCH = 8
_BYTES_PER_BATCH = 2**28
#: A result that has no outputs yet, and the inputs for it.
Sample = tuple[Result, dict[str, Array]]


class Run:
    """Iterating gives each sample's result. A file that cannot be used gives a result with
    `problems`, which `report` hears of at once, and the run goes on."""

    def __init__(
        self,
        session: Session,
        data: Sequence[PathLike],
        batch: int | None = None,
        progress: bool = False,
        note: Note = lambda text: None,
        report: Callable[[Diagnostic], None] = lambda problem: None,
    ) -> None:
        self.session = session
        self.signature = session.signature
        self.sources = list_sources(data, self.signature, note)
        self.batch = self.signature.batch or batch
        self.progress = progress
        self.problems: list[Diagnostic] = []
        self._note, self._report = note, report
        self._noted: set[str] = set()
        if all(
            file.suffix.lower() in images.SUFFIXES for source in self.sources for file in source
        ):
            images.check_takes_images(next(iter(self.signature.inputs.values())))

    def __iter__(self) -> Iterator[Result]:
        waiting: list[Sample] = []
        for source in progress_bar(
            self.sources, "running", "file", self.progress and len(self.sources) > 1
        ):
            try:
                samples = read_samples(source, self.signature)
            except SpecError as problem:
                yield from self._results(waiting)
                yield self._failed(Result(source), problem)
                continue
            if samples.note:
                self.note(
                    f"{source[0]} was {samples.note}"
                    + "; other images are fitted alike" * (len(self.sources) > 1),
                    "fit",
                )
            for sample in _one_by_one(source, samples):
                if waiting and (
                    len(waiting) == self._batch_size(sample)
                    or _shapes(sample) != _shapes(waiting[0])
                ):
                    yield from self._results(waiting)
                waiting.append(sample)
        yield from self._results(waiting)

    def write(self, output: PathLike, top: int | None = None, force: bool = False) -> None:
        """To a file, by its suffix, or as pictures into a folder."""
        path, files = Path(output), [file for source in self.sources for file in source]
        if os.path.isdir(path) or os.fspath(output).endswith(("/", os.sep)):
            results.write_pictures(self._some(), path, files, force, self.note)
        elif path.suffix.lower() in results.FORMATS:
            kind = file_kinds.RESULTS[path.suffix.lower()]
            check_output(path, kind, [*files, *self.session.sources])
            top = top or (1 if path.suffix.lower() == ".csv" else 5)
            results.write(self._some(), path, self.signature, top, self.note)
        else:
            help = f"end it in {choices(results.FORMATS)}, or in `/` for a folder of pictures"
            raise error("cannot-write", f"cannot tell what to write to {path}", help)

    def note(self, text: str, topic: str | None = None) -> None:
        """Say a thing once, however many samples it applies to."""
        if (topic or text) not in self._noted:
            self._noted.add(topic or text)
            self._note(text)

    def _some(self) -> Iterator[Result]:
        ran = False
        for result in self:
            ran = ran or bool(result.outputs)
            yield result
        if not ran:
            raise SpecError(self.problems)

    def _batch_size(self, sample: Sample) -> int:
        values = sum(array.size for array in sample[1].values())
        affordable = int(_BYTES_PER_BATCH / (values * max(self.signature.bytes_per_input_value, 4)))
        return self.batch or max(min(_BATCH, affordable), 1)

    def _results(self, waiting: list[Sample]) -> Iterator[Result]:
        """Runs and empties `waiting`. A fixed batch is filled up with copies."""
        samples = waiting.copy()
        waiting.clear()
        if not samples:
            return
        filled = samples + samples[-1:] * ((self.signature.batch or 0) - len(samples))
        try:
            _refuse_nan(samples)
            outputs = self.session.run_batch(
                {
                    name: np.stack([each[name] for _, each in filled])
                    for name in self.signature.inputs
                }
            )
        except SpecError as problem:
            for sample in samples:
                if len(samples) > 1:
                    yield from self._results([sample])
                else:
                    yield self._failed(sample[0], problem)
            return
        for index, (result, _) in enumerate(samples):
            yield result._replace(outputs={key: value[index] for key, value in outputs.items()})

    def _failed(self, result: Result, problem: SpecError) -> Result:
        named = (
            each
            if each.message.startswith("cannot read")
            else each._replace(message=f"{result.name}: {each.message}")
            for each in problem.diagnostics
        )
        result = result._replace(problems=tuple(named))
        self.problems += result.problems
        for diagnostic in result.problems:
            self._report(diagnostic)
        return result


def _one_by_one(source: tuple[Path, ...], samples: Samples) -> Iterator[Sample]:
    count = len(next(iter(samples.arrays.values())))
    for index in range(count):
        yield (
            Result(source, index if count > 1 else None),
            {key: array[index] for key, array in samples.arrays.items()},
        )


def _refuse_nan(samples: list[Sample]) -> None:
    for _, arrays in samples:
        if not all(np.abs(array).max() <= np.finfo(np.float32).max for array in arrays.values()):
            raise error("bad-data", "it holds NaN, or values too large for float32")


def _shapes(sample: Sample) -> list[tuple[int, ...]]:
    return [array.shape for array in sample[1].values()]
