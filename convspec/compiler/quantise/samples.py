"""Sharing the calibration samples out, in one pass and in bounded memory."""

import hashlib
import heapq
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from convspec.diagnostics import error
from convspec.diagnostics.wording import count
from convspec.graph import Graph
from convspec.support.arrays import Array

#: One sample's inputs or outputs by name, each with a batch axis of 1.
Arrays: TypeAlias = Mapping[str, Array]

LEAST_SAMPLES = 8
#: Of the samples that stay in memory.
_MOST_KEPT, _MOST_BYTES = 384, 60 * 2**20
#: Samples are alike if they differ from each other by less than this share of their spread.
_ALIKE = 0.02
_MORE_DATA = "pass more to `--calibrate`: about 100, as varied as those that the model will meet"


class Samples:
    """`held_out` and `fitted` are whole once `overflow` has been read to its end.

    Those with the lowest digests are kept, so the order of the files decides nothing.
    """

    def __init__(self, graph: Graph, source: Iterable[Arrays]) -> None:
        self._source = source
        self._output_bytes = 4 * sum(node.size for node in graph.outputs.values())
        self.held_out: list[Arrays] = []
        self.fitted: list[Arrays] = []
        self.distinct = 0

    def overflow(self) -> Iterator[Arrays]:
        """The samples that there is no room to keep. Repeats are dropped: a sample that was
        fitted must not be held out too."""
        kept: list[tuple[int, Arrays]] = []
        seen: set[int] = set()
        total = used = 0
        for sample in self._source:
            total += 1
            if (digest := _digest(sample)) in seen:
                continue
            seen.add(digest)
            heapq.heappush(kept, (-digest, sample))
            used += self._bytes(sample)
            while len(kept) > _MOST_KEPT or (used > _MOST_BYTES and len(kept) > LEAST_SAMPLES):
                _, dropped = heapq.heappop(kept)
                used -= self._bytes(dropped)
                yield dropped
        ordered = [sample for _, sample in sorted(kept)]
        _check(ordered, total)
        self.distinct = len(seen)
        held = max(len(ordered) // 3, 3)
        self.held_out, self.fitted = ordered[:held], ordered[held:]

    def _bytes(self, sample: Arrays) -> int:
        """A third of the samples are held out, and their float outputs are kept too."""
        return sum(array.nbytes for array in sample.values()) + self._output_bytes // 3


def _digest(sample: Arrays) -> int:
    digest = hashlib.sha256()
    for name, array in sample.items():
        if not np.isfinite(array).all():
            raise error("bad-calibration", f"a calibration sample has NaN or infinity in `{name}`")
        digest.update(repr(array.shape).encode())
        digest.update(array.tobytes())
    return int.from_bytes(digest.digest()[:16])


def _check(samples: list[Arrays], total: int) -> None:
    if total < LEAST_SAMPLES:
        message = f"int8 needs at least {LEAST_SAMPLES} calibration samples, and got {total}"
        raise error("bad-calibration", message, _MORE_DATA)
    if all(_is_alike(samples[0], other) for other in samples[1:]):
        raise error("bad-calibration", f"the {total} calibration samples are all alike", _MORE_DATA)
    if len(samples) < LEAST_SAMPLES:
        message = (
            f"the {total} calibration samples hold only {count(len(samples), 'different one')}, "
            f"and int8 needs at least {LEAST_SAMPLES}"
        )
        raise error("bad-calibration", message, _MORE_DATA)


def _is_alike(first: Arrays, other: Arrays) -> bool:
    return all(
        array.shape == other[name].shape and np.std(array - other[name]) <= _ALIKE * np.std(array)
        for name, array in first.items()
    )
