"""A way to lower one step, the layouts that it reads and writes, and the work that it takes."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.steps import Step, lower_step
from convspec.compiler.tuning.phases.layout import Split
from convspec.compiler.tuning.phases.parts import Grid
from convspec.compiler.tuning.rows.layout import Rows
from convspec.support.arrays import Weights


class Sliced(NamedTuple):
    """The batch in slices, each in the layout `inner`."""

    inner: "Layout"
    slices: int


#: A first guess at what a pass costs within the cache, against one outside it.
IN_CACHE = 0.85
#: None is the tensor as the graph has it.
Layout: TypeAlias = Sliced | Rows | tuple[Split, ...] | None


def unsliced(layout: Layout) -> Layout:
    return layout.inner if isinstance(layout, Sliced) else layout


class Work(NamedTuple):
    """Products and values passed over for one sample; nodes, and weights read."""

    macs: float = 0
    values: float = 0
    nodes: float = 0
    weights: float = 0

    def plus(self, other: "Work") -> "Work":
        return Work(*map(sum, zip(self, other, strict=True)))


class Form(NamedTuple):
    """`lower` takes and gives tensors as its family holds them; with none, this is the portable
    lowering. Rounding error grows with `points`, and the file by its nodes and by `stored`
    bytes."""

    name: str
    reads: Layout = None
    writes: Layout = None
    work: Work = Work()
    lower: Callable[[Emitter, Step, list[Any], Weights], Any] | None = None
    points: int = 1
    stored: int = 0

    def layout_of(self, operand: int) -> Layout:
        """Operands after the first are combined with the result, so they have its layout."""
        return self.writes if operand else self.reads

    def apply(self, emit: Emitter, step: Step, inputs: list[Any], weights: Weights) -> Any:
        """From values in the layout that it reads to one in the layout that it writes. A `like`
        input whose size is known is never read, and may be left out."""
        if not self.lower:
            return lower_step(step, inputs + [""] * (len(step.inputs) - len(inputs)), weights, emit)
        # To the forms on phases, a plain image is one phase.
        values = [x if self.layout_of(number) else Grid.image(x) for number, x in enumerate(inputs)]
        result = self.lower(emit, step, values, weights)
        return result if self.writes else result.names[0, 0]


PORTABLE = Form("direct")
