"""A model that is ready to be called."""

import copy
import os
import sys
import traceback
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Unpack

import numpy as np

from convspec.data.labels import Labels, origin_of, read_labels
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices, count, quoted
from convspec.language.fields import optional_count
from convspec.language.stated import Keywords, Stated
from convspec.runtime import feeds
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory
from convspec.support.files import PathLike

if TYPE_CHECKING:
    from convspec.runtime.engine import Provider
    from convspec.runtime.evaluating import Evaluation
    from convspec.runtime.results import Result


_PACKAGE = f"{Path(__file__).parent.parent}{os.sep}"


class Computes(Protocol):
    """onnxruntime or the NumPy interpreter. `dtype` is what it takes in place of float32."""

    @property
    def provider(self) -> str: ...
    @property
    def threads(self) -> int: ...
    @property
    def dtype(self) -> str: ...
    @property
    def single_threaded(self) -> "Computes": ...
    def __call__(self, feeds: Mapping[str, Array]) -> dict[str, Array]: ...


class Session:
    """Takes one array for each input: in order, by name or in a dict. Returns an array, or a dict
    of them if there are several outputs. Arrays given without a batch axis come back without one.

    `sources` are the files that it was made from, which no output may replace. With `tile`, its
    methods run each input in pieces of at most that size. A session pickles, with its model.
    """

    def __init__(
        self,
        signature: Signature,
        engine: Computes,
        sources: tuple[object, ...] = (),
        tile: int | None = None,
    ) -> None:
        self.signature = signature
        self.sources = tuple(each for each in sources if isinstance(each, str | os.PathLike))
        self.tile = optional_count(tile, "tile")
        self.engine = engine

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        match arrays:
            case [Mapping() as given]:
                arrays, named = (), {**given, **named}
        names = [name for name in self.signature.inputs if name not in named]
        if len(arrays) > len(names):
            message = (
                f"the model takes {choices(self.signature.inputs, 'and')}, and was given "
                f"{count(len(arrays) + len(named), 'array')}"
            )
            raise error("bad-data", message)
        inputs = dict(zip(names, arrays, strict=False)) | named
        signature = feeds.of_any_size(self.signature) if self.tile else self.signature
        batch, lone = feeds.batched(signature, inputs)
        if self.tile:
            results = self.run([batch])
            outputs = {
                name: np.stack([each.outputs[name] for each in results])
                for name in self.signature.outputs
            }
        else:
            outputs = self.run_batch(batch) if lone else self._computed(batch)
        outputs = {name: value[0] if lone else value for name, value in outputs.items()}
        return outputs if len(outputs) > 1 else next(iter(outputs.values()))

    def predict(self, *inputs: Any, top: int | None = None, tile: int | None = None) -> Any:
        """The answer for a path, a Pillow image, or uint8 pixels with their channels last; a float
        array is fed as it is. A list, a folder or a batch gives a list. A model with several
        inputs takes one argument for each, and one with several outputs gives answers by name."""
        from convspec.runtime.given import items_of
        from convspec.runtime.running import Job

        items, is_many = items_of(inputs, self.signature)
        session = self.replaced(tile=tile or self.tile)
        job = Job(session, items, top=optional_count(top, "top"), note=_warn)
        results = job.results("answers", tells_fit=False)
        answers = [each.answer for each in results if not each.problems]
        if job.problems:
            raise SpecError(job.problems)
        return answers if is_many or len(answers) != 1 else answers[0]

    def prepare(self, *inputs: Any) -> Any:
        """The array that the model is fed for what `predict` takes, before `mean` and `std`."""
        from convspec.runtime.samples import prepared

        return prepared(inputs, self.signature)

    def run(
        self,
        data: Any,
        output: PathLike | None = None,
        top: int | None = None,
        force: bool = False,
    ) -> "list[Result]":
        """Each sample's result; none, if they go to `output`. Problems are raised at the end."""
        from convspec.runtime.given import flattened
        from convspec.runtime.results.writing import write
        from convspec.runtime.running import Job

        job = Job(self, flattened([data]), top=optional_count(top, "top"), note=_warn)
        results = []
        if output is None:
            results = list(job.results("outputs"))
        else:
            write(job, output, force)
        if job.problems:
            raise SpecError(job.problems)
        return results

    def eval(self, *data: Any, against: Any = None) -> "Evaluation":
        """Scores the answers on a folder of class folders, or on a CSV file. `against` is another
        session, a network or an ONNX file, with which they are compared on any data."""
        from convspec.runtime.evaluating import evaluate
        from convspec.runtime.given import flattened

        if isinstance(against, str | os.PathLike):
            against = open_model(against)
        elif against is not None and not isinstance(against, Session):
            against = against.session()
        evaluation = evaluate(self, flattened(data), against, note=_warn)
        if evaluation.problems:
            raise SpecError(evaluation.problems)
        return evaluation

    def run_batch(self, batch: Mapping[str, Array]) -> dict[str, Array]:
        """For arrays that `feeds.batched` has passed. Every output gets a batch axis."""
        outputs, size = self._computed(batch), len(next(iter(batch.values())))
        for name, task in self.signature.outputs.items():
            value = outputs[name]
            if task.output.batched is False or value.shape[:1] != (size,):
                if size > 1:
                    message = f"the output `{name}` has no batch axis to tell its samples apart"
                    raise error("bad-model", message, "export the model for a batch of 1")
                outputs[name] = value[None]
        return outputs

    def _computed(self, batch: Mapping[str, Array]) -> dict[str, Array]:
        size, fixed = len(next(iter(batch.values()))), self.signature.batch
        if fixed not in (None, size):
            raise error("bad-data", f"the model was compiled for a batch of {fixed}, not {size}")
        self.need_memory(sum(array.size for array in batch.values()))
        converted = feeds.converted(self.signature, batch, self.engine.dtype)
        try:
            return self.engine(converted)
        except SpecError as problem:
            fault = problem.diagnostics[0]
            if fault.code != "bad-data" or self.signature.sizes or not self._is_dynamic:
                raise
            help = "it may work only at some sizes: `import` finds them, and `run` then pads to one"
            raise SpecError([fault._replace(help=fault.help or help)]) from None

    @property
    def _is_dynamic(self) -> bool:
        return any(isinstance(axis, str) for axis in self.signature.main_input.spatial)

    def need_memory(self, values: int) -> None:
        """Refuses a run on this many input values, if it would not fit."""
        try:
            need_memory(self.signature.memory_for(values), "this run")
        except SpecError as problem:
            if not self._is_dynamic:
                raise
            (fault,), obstacle = problem.diagnostics, self.signature.tiling.obstacle
            notes = (f"tiles are blended, and not exact: {obstacle}",) if obstacle else ()
            help = "run it in pieces, with `--tile N` or a smaller N"
            raise SpecError([fault._replace(help=help, notes=notes)]) from None

    def replaced(self, **attributes: Any) -> "Session":
        session = copy.copy(self)
        vars(session).update(attributes)
        session.tile = optional_count(session.tile, "tile")
        return session


def _warn(text: str) -> None:
    """At the line of the user's program."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    level = next((at for at, file in enumerate(files, 1) if not file.startswith(_PACKAGE)), 1)
    warnings.warn(f"convspec: {text}", stacklevel=level)


def open_model(
    path: PathLike,
    *,
    provider: "Provider" = "cpu",
    threads: int | None = None,
    labels: Labels | None = None,
    tile: int | None = None,
    **stated: Unpack[Keywords],
) -> Session:
    """A session on an ONNX file, with all that the file says of its two ends. `mean`, `range`,
    `task` and the like describe a model from another tool."""
    from convspec.runtime.engine import check_provider
    from convspec.runtime.metadata import signature_in
    from convspec.runtime.session_engine import SessionEngine

    check_provider(provider)
    statements, engine = Stated.of(stated), SessionEngine(Path(path), provider, threads=threads)
    for output in engine.session.get_outputs():
        if not output.type.startswith("tensor(") or output.type == "tensor(string)":
            message = f"the output {quoted(output.name)} is {output.type}, and not numbers"
            raise error("bad-model", message, "export the model with tensors of numbers as outputs")
    signature = signature_in(engine.session, Path(path)).stating(statements)
    if labels:
        unlabelled = signature.meaning_by(signature.meaning._replace(own_labels={}))
        signature = unlabelled.labelled(read_labels(labels), origin_of(labels))
    return Session(signature, engine, (path, labels), tile=tile)
