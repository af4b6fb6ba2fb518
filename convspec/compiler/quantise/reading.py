"""The calibration data, read as `run` reads it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from convspec.compiler.quantise.samples import Arrays
from convspec.data.canvas import Region
from convspec.data.fitting import next_size
from convspec.runtime.given import Given, flattened, list_given
from convspec.runtime.samples import Sample, inputs_of
from convspec.runtime.signature import Signature
from convspec.support.capacity import need_memory
from convspec.support.progress import progress_bar

#: A sample is cut into pieces if it is this many times the declared size, and that is safe.
_LARGE = 4
#: About so many pieces are taken from all the files together, and at least one from each.
_PIECES = 128


def sample_reader(
    data: Any, signature: Signature, note: Callable[[str], None], progress: bool
) -> Callable[[], Iterator[Arrays]]:
    """Each call reads them again, one at a time and each with a batch axis."""
    return partial(_read, list_given(flattened([data]), signature, note), signature, progress)


def _read(given: Sequence[Given], signature: Signature, progress: bool) -> Iterator[Arrays]:
    regions = partial(_regions, signature, max(_PIECES // max(len(given), 1), 1))
    for item in progress_bar(given, "reading", "file", progress):
        for sample in inputs_of([item], signature, regions=regions):
            values = sum(array.size for array in sample.values())
            need_memory(4 * signature.bytes_per_input_value * values, "calibrating at this size")
            yield {name: array[None] for name, array in sample.items()}


def _regions(signature: Signature, most: int, sample: Sample) -> Sequence[Region | None]:
    """A network that reads only a neighbourhood sees the same in pieces of its declared size."""
    sizes = {canvas.size for canvas in sample.canvases.values()}
    if len(sizes) > 1:
        return [None]
    (whole,) = sizes
    piece = [
        int(next_size(min(size, signature.declared[axis]), signature.sizes[axis]))
        if isinstance(axis, str)
        else axis
        for size, axis in zip(whole, signature.first_input.spatial, strict=True)
    ]
    if not sample.is_tiled and (signature.tiling.obstacle or prod(whole) < _LARGE * prod(piece)):
        return [None]
    cuts = [
        [slice(start, start + length) for start in range(0, max(size - length, 0) + 1, length)]
        for size, length in zip(whole, piece, strict=True)
    ]
    regions = list(product(*cuts))
    chosen = np.random.default_rng(whole).permutation(len(regions))[:most]
    return [regions[each] for each in sorted(chosen)]
