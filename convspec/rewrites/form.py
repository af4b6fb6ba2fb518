"""A way to lower one step, the layouts that it reads and writes, and the work that it takes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from convspec.arithmetic.window import Window
from convspec.backends.arrays import Weights
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.lower import lower_step
from convspec.backends.onnx.steps import Step
from convspec.rewrites.phases.layout import Split
from convspec.rewrites.phases.parts import Grid
from convspec.rewrites.rows.layout import Rows


class Sliced(NamedTuple):
    """The batch in slices, each in the layout `inner`."""

    inner: "Layout"
    slices: int


#: None is the tensor as the graph has it.
Layout: TypeAlias = Sliced | Rows | tuple[Split, ...] | None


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

    def apply(self, emit: Emitter, step: Step, inputs: list[Any], weights: Weights) -> Any:
        """From values in the layout that it reads to one in the layout that it writes. A `like`
        input whose size is known is never read, and may be left out."""
        if not self.lower:
            return lower_step(step, inputs + [""] * (len(step.inputs) - len(inputs)), weights, emit)
        # To the forms on phases, a plain image is one phase.
        result = self.lower(
            emit, step, inputs if self.reads else [*map(Grid.image, inputs)], weights
        )
        return result if self.writes else result.names[0, 0]


PORTABLE = Form("direct")


def stay_inside(windows: Sequence[Window], sizes: Sequence[int]) -> bool:
    """Whether no window reaches any padding, which in both families can only be zero."""
    axes = zip(windows, sizes, strict=True)
    return all(not each.before and each.extent(each.output(size)) <= size for each, size in axes)
