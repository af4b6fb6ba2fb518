"""A convolution along one axis as three stages: sums, products with filters, and sums again.

In the direct form the two sums do nothing. Each output phase reads the input phases that its taps
fall on, with just those taps. Strides, dilation and transposition only change where the taps fall,
and taps that fall on one stored cell, as they do after upsampling, are added together beforehand.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from convspec.arithmetic.window import Window
from convspec.compiler.tuning.polyphase.phases import Split
from convspec.compiler.tuning.polyphase.sums import Line, Stage


class Read(NamedTuple):
    """One convolution of one part. Each tap's filter is a weighted sum of the kernel's taps."""

    source: int
    taps: tuple[tuple[int, tuple[float, ...]], ...]
    stride: int = 1


class Product(NamedTuple):
    """The sum of some reads. `biased` products carry the bias to every output."""

    reads: tuple[Read, ...]
    length: int
    biased: bool


class AxisForm(NamedTuple):
    """`split` is the layout of the output."""

    before: Stage
    products: list[Product]
    after: Stage
    split: Split


@lru_cache(maxsize=4096)
def forward(window: Window, source: Line, output: int) -> AxisForm | None:
    phases = source.split.phases // gcd(source.split.phases, window.stride)
    target = Line(output, Split(output if source.unrolled else phases), source.unrolled)
    return _by_phase(
        window, source, target, phases * window.stride, lambda phase: enumerate(window.taps(phase))
    )


@lru_cache(maxsize=4096)
def transposed(window: Window, source: Line, output: int) -> AxisForm | None:
    def cells(phase: int) -> Iterable[tuple[int, int]]:
        places = (
            divmod(phase + window.before - tap * window.dilation, window.stride)
            for tap in range(window.kernel)
        )
        return ((tap, position) for tap, (position, between) in enumerate(places) if not between)

    phases = output if source.unrolled else source.split.phases * window.stride
    return _by_phase(
        window, source, Line(output, Split(phases), source.unrolled), source.split.phases, cells
    )


def _by_phase(
    window: Window,
    source: Line,
    target: Line,
    step: int,
    cells: Callable[[int], Iterable[tuple[int, int]]],
) -> AxisForm | None:
    """`cells` gives, for a phase's first output, each tap with the position that it reads."""
    products = []
    for phase, length in enumerate(target.lengths):
        taps: dict[tuple[int, int], dict[int, list[float]]] = {}
        for tap, position in cells(phase):
            if place := source.locate(position, step, length):
                part, offset, stride = place
                row = taps.setdefault((part, stride), {})
                row.setdefault(offset, [0] * window.kernel)[tap] += 1
        if not taps or length < 1:
            return None
        reads = (
            Read(part, tuple(sorted((offset, tuple(mix)) for offset, mix in row.items())), stride)
            for (part, stride), row in taps.items()
        )
        products.append(Product(tuple(reads), length, True))
    return AxisForm(Stage(source.lengths), products, Stage(target.lengths), target.split)
