"""A tensor's parts, and their sums as depthwise convolutions that accumulate in place.

onnxruntime merges an Add into the Conv of one operand, and overwrites the other if nothing else
needs it. Otherwise one thread copies that operand first. That copy, like an Add on its own, moves
values from one core's cache to another's, which costs more than a further Conv.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce
from itertools import count, product
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from convspec.backends.onnx.emitter import Emitter
from convspec.compiler.tuning.polyphase.phases import Split
from convspec.compiler.tuning.polyphase.sums import Addend, Stage

Index = tuple[int, ...]
#: The name of the part at an index, emitted when it is first asked for.
Parts = Callable[[Index], str]
_LONGEST_KERNEL = 8


class PhaseGrid(NamedTuple):
    """A tensor in phases. A direct convolution leaves each part's `products` unsummed until the
    part is asked for, so that an Add after it can sum them onto its other operand instead."""

    splits: tuple[Split, ...]
    part: Parts
    products: dict[Index, list[str]] | None = None

    @classmethod
    def of(cls, splits: tuple[Split, ...], part: Parts) -> "PhaseGrid":
        """Emits every part now."""
        return cls(splits, {index: part(index) for index in indices(splits)}.__getitem__)

    @classmethod
    def image(cls, name: str) -> "PhaseGrid":
        return cls((Split(), Split()), lambda _: name)


def indices(splits: tuple[Split, ...]) -> Iterable[Index]:
    return product(*(range(split.parts) for split in splits))


class Sweep(NamedTuple):
    """How a Conv moves along one axis. A negative padding would crop, which Conv cannot."""

    offsets: range
    stride: int
    after: int

    @classmethod
    def of(cls, offsets: Sequence[int], stride: int, available: int, length: int) -> "Sweep":
        first, last = min(offsets), max(offsets)
        after = (length - 1) * stride + last + 1 - available
        spaced = range(first, last + 1, gcd(*(offset - first for offset in offsets)) or 1)
        return cls(spaced, stride, 0 if -stride < after < 0 else after)

    @property
    def before(self) -> int:
        return -self.offsets[0]


STILL = Sweep(range(1), 1, 0)


def conv_attributes(sweeps: Sequence[Sweep]) -> dict[str, Any]:
    """For a part's two axes. Defaults are left out, since a tuned model has many nodes."""
    sweeps = [STILL, *sweeps][-2:]
    attributes = {
        "strides": [sweep.stride for sweep in sweeps],
        "dilations": [sweep.offsets.step for sweep in sweeps],
        "pads": [sweep.before for sweep in sweeps] + [sweep.after for sweep in sweeps],
    }
    return {
        key: values for key, values in attributes.items() if set(values) != {int(key != "pads")}
    }


class Sums:
    """Emits sums of the parts of one tensor."""

    def __init__(self, emit: Emitter, channels: int, rank: int) -> None:
        self.emit = emit
        self.channels = channels
        self.rank = rank

    def apply(self, stages: Iterable[tuple[int, Stage]], parts: Parts) -> Parts:
        """Each stage along its axis, in turn."""
        for axis, stage in stages:
            parts = self._along(axis, stage, parts)
        return parts

    def total(self, names: Iterable[str]) -> str:
        return reduce(lambda so_far, name: self.emit("Add", name, so_far), names)

    def can_absorb(self, name: str) -> bool:
        """Whether an Add can be merged into the node that gives this."""
        return self.emit.op_types.get(name) == "Conv"

    def scaled(self, x: str, factor: float) -> str:
        return self.term(x, self.rank - 1, Addend(0, ((0, factor),)), 1, 1)

    def term(self, x: str, axis: int, term: Addend, available: int, length: int) -> str:
        """One addend as a depthwise Conv. A Conv cannot crop, but a tap of zero widens its window
        to the same effect."""
        last = available - 1 - (length - 1) * term.stride
        taps = dict(term.taps)
        if min(taps) > 0:
            taps[0] = 0
        if max(taps) <= last - term.stride:
            taps[last] = 0
        sweep = Sweep.of(list(taps), term.stride, available, length)
        if len(sweep.offsets) > _LONGEST_KERNEL:
            return self._far_apart(x, axis, term, available, length)
        kernel = tuple(taps.get(offset, 0) for offset in sweep.offsets)
        across = axis == self.rank - 1
        shape = (self.channels, 1, 1, len(kernel)) if across else (self.channels, 1, len(kernel), 1)
        weight = self.emit("Expand", np.reshape(kernel, shape[2:]).astype(np.float32), [*shape])
        # Equal nodes would be merged, and then neither could be overwritten. A dilation along the
        # axis with one tap sets them apart.
        copy = next(self.emit.once(("copies", x, weight, sweep), lambda: count(1)))
        still = STILL._replace(offsets=range(0, 1, copy))
        attributes = conv_attributes([still, sweep] if across else [sweep, still])
        return self.emit("Conv", x, weight, group=self.channels, **attributes)

    def _far_apart(self, x: str, axis: int, term: Addend, available: int, length: int) -> str:
        """Distant taps would need a long kernel. Each is taken alone, and cropped at one end and
        then at the other, so that every kernel is a dilated pair."""
        if len(term.taps) > 1:
            return self.total(
                self.term(x, axis, term._replace(taps=(tap,)), available, length)
                for tap in term.taps
            )
        ((offset, coefficient),) = term.taps
        shifted = self.term(x, axis, Addend(0, ((offset, 1),)), available, available - offset)
        return self.term(
            shifted, axis, term._replace(taps=((0, coefficient),)), available - offset, length
        )

    def _along(self, axis: int, stage: Stage, parts: Parts) -> Parts:
        @cache
        def value(number: int, before: Index, after: Index) -> str:
            if number < stage.inputs:
                return parts((*before, number, *after))
            return self._sum(
                stage, number - stage.inputs, axis, lambda source: value(source, before, after)
            )

        return lambda index: value(stage.results[index[axis]], index[:axis], index[axis + 1 :])

    def _sum(self, stage: Stage, number: int, axis: int, name_of: Callable[[int], str]) -> str:
        (terms, length), spent = stage.sums[number], stage.overwritable[number]
        direct = spent[:1] + [term for term in spent[1:] if self.can_absorb(name_of(term.source))]
        computed = [
            self.term(name_of(term.source), axis, term, stage.lengths[term.source], length)
            for term in terms
            if term not in direct
        ]
        return self.total([*(name_of(term.source) for term in direct), *computed])
