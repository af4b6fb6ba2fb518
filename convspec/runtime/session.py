"""A model that is ready to be called."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convspec.diagnostics import error
from convspec.diagnostics.wording import choices, count
from convspec.runtime import feeds
from convspec.runtime.labels import Labels, read_labels
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array
from convspec.support.files import PathLike

if TYPE_CHECKING:
    from convspec.runtime.engine import Provider


class Session:
    """Takes one array for each input: in order, by name or in a dict. Returns an array, or a dict
    of them if there are several outputs. Arrays given without a batch axis come back without one.

    `sources` are the files that it was made from, which no output may replace.
    """

    def __init__(
        self,
        signature: Signature,
        compute: Callable[[Mapping[str, Array]], dict[str, Array]],
        sources: tuple[object, ...] = (),
        precise: bool = False,
    ) -> None:
        self.signature = signature
        self.sources = sources
        self._compute = compute
        self._precise = precise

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
        batch, lone = feeds.batched(self.signature, dict(zip(names, arrays, strict=False)) | named)
        outputs = {
            name: value[0] if lone else value for name, value in self.run_batch(batch).items()
        }
        return outputs if len(outputs) > 1 else next(iter(outputs.values()))

    def run_batch(self, batch: Mapping[str, Array]) -> dict[str, Array]:
        """For arrays that `feeds.batched` has passed."""
        size, fixed = len(next(iter(batch.values()))), self.signature.batch
        if fixed not in (None, size):
            raise error("bad-data", f"the model was compiled for a batch of {fixed}, not {size}")
        return self._compute(feeds.converted(self.signature, batch, self._precise))


def open_model(
    path: PathLike,
    *,
    provider: "Provider" = "cpu",
    threads: int | None = None,
    labels: Labels | None = None,
) -> Session:
    """A session on an ONNX file, with the labels and valid sizes that it carries."""
    from convspec.runtime.engine import Engine, check_provider

    check_provider(provider)
    engine = Engine(Path(path), provider, threads=threads)
    signature = Signature.of_session(engine.session)
    if labels:
        classes = [size for output in engine.session.get_outputs() for size in output.shape[1:2]]
        signature = signature._replace(labels=read_labels(labels, classes))
    return Session(signature, engine, (path, labels))
