"""The user's own files, as samples."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from convspec.diagnostics.wording import listing, quoted
from convspec.runtime.given import Given
from convspec.runtime.samples import inputs_of
from convspec.runtime.signature import Signature
from convspec.runtime.tile_plan import regions_of
from convspec.runtime.verify.samples import TestSample


def samples_in(data: Iterable[Given], signature: Signature) -> Iterator[TestSample]:
    """Each is fed as `run` feeds it; one that `run` would tile, by its first tile."""
    for position, given in enumerate(data):
        first = inputs_of([given], signature, regions=lambda each: regions_of(each, signature)[:1])
        for inputs in first:
            batch = {name: array[None] for name, array in inputs.items()}
            yield TestSample(batch, _where(given, position))


def _where(given: Given, position: int) -> str:
    paths = [quoted(each, 200) for each in given if isinstance(each, Path)]
    return f"on {listing(paths) or f'sample {position}'}"
