"""How an op reads one spatial axis. Receptive fields, tiling and the tuner all follow from it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from convspec.arithmetic import reach
from convspec.arithmetic.reach import Reading
from convspec.arithmetic.window import PadMode, Window


class Along(NamedTuple):
    """The question: a spatial axis, from 0, of one operand. The shapes are spatial only."""

    axis: int
    operand: int
    inputs: Sequence[tuple[int, ...]]
    result: tuple[int, ...]

    @property
    def size(self) -> int:
        return self.inputs[self.operand][self.axis]

    @property
    def output(self) -> int:
        return self.result[self.axis]


class Space(NamedTuple):
    """The answer. Its `kind` is one of these:

    - `pointwise`: each position reads its own.
    - `local`: each position reads the cells that `reading` gives, at any size of the axis.
    - `sized`: the same, but the result depends on the axis's size, or on where its ends are. With
      no `reading`, each position reads its own, if anything.
    - `global`: a position may read the whole axis, or the axis does not survive the op.

    `window` is given where the reading is a sliding window's. With `mirrors`, a cell beyond the
    border is a copy of one further in, which `reading` does not name.
    """

    kind: Literal["pointwise", "local", "sized", "global"]
    reading: Reading | None = None
    window: Window | None = None
    mirrors: bool = False


POINTWISE = Space("pointwise")
GLOBAL = Space("global")


@lru_cache(maxsize=1024)
def sliding(window: Window, size: int, mode: PadMode = "zeros") -> Space:
    if window.kernel == window.stride == 1 and not any(window.padding):
        return POINTWISE
    explicit = window.at(size)
    mirrors = mode in ("reflect", "circular") and any(explicit.padding)
    sized = window.same_upper or (mirrors and mode == "circular")
    return Space("sized" if sized else "local", reach.sliding(explicit), explicit, mirrors)


def shifted(start: int) -> Space:
    """Position i reads cell `start` + i."""
    return Space("sized", reach.sliding(Window(1, before=-start)))
