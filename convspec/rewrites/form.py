"""A way to lower one step, the layouts that it reads and writes, and the work that it takes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from convspec.arithmetic.window import Window
from convspec.backends.arrays import Weights
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.steps import Step
from convspec.rewrites.phases.layout import Split
from convspec.rewrites.rows.layout import Rows

#: None is the tensor as the graph has it.
Layout: TypeAlias = Rows | tuple[Split, ...] | None


class Work(NamedTuple):
    """Products and values passed over for one sample; nodes, weights read, and bytes of indices."""

    macs: float = 0
    values: float = 0
    nodes: float = 0
    weights: float = 0
    stored: float = 0

    def plus(self, other: "Work") -> "Work":
        return Work(*map(sum, zip(self, other, strict=True)))


class Form(NamedTuple):
    """`lower` takes and gives tensors as its family holds them; with none, this is the portable
    lowering. Rounding error grows with `points`."""

    name: str
    reads: Layout = None
    writes: Layout = None
    work: Work = Work()
    lower: Callable[[Emitter, Step, list[Any], Weights], Any] | None = None
    points: int = 1


PORTABLE = Form("direct")


def stay_inside(windows: Sequence[Window], sizes: Sequence[int]) -> bool:
    """Whether no window reaches any padding, which in both families can only be zero."""
    axes = zip(windows, sizes, strict=True)
    return all(not each.before and each.extent(each.output(size)) <= size for each, size in axes)
