"""A form is one way to lower one node, with the layouts that it reads and writes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias

from convspec.arithmetic.size import Size
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.lower import lower_node
from convspec.compiler.tuning.channels_last.rows import Rows
from convspec.compiler.tuning.polyphase.grid import PhaseGrid
from convspec.compiler.tuning.polyphase.phases import Phases
from convspec.compiler.tuning.work import Work
from convspec.graph import Node
from convspec.support.arrays import Weights

Layout: TypeAlias = Rows | Phases
#: How Winograd on rows multiplies, unless it takes all the tiles as MatMul's first operand.
Schedule: TypeAlias = Literal["weights first", "grouped", "in strips"] | None


class Method(NamedTuple):
    """With the layout that it reads, this tells a form from its node's other forms."""

    algorithm: Literal[
        "portable", "direct", "Winograd", "Fourier", "linear", "pointwise", "copy", "pool", "repeat"
    ]
    tile: tuple[int, ...] = ()
    schedule: Schedule = None


class NodeToLower(NamedTuple):
    """Each input is a name on rows, and otherwise a `PhaseGrid`."""

    emit: Emitter
    node: Node
    inputs: list[Any]
    weights: Weights

    def lower_reshaped(self, names: list[str], reshape: Callable[[int], tuple[int, ...]]) -> str:
        """The portable lowering of a pointwise node, on tensors that are stored in another shape.
        `reshape` gives that shape from a tensor's channels."""

        def reshaped(node: Node) -> Node:
            shape = reshape(node.shape[0])
            return replace(node, dims=tuple(map(Size, shape)), shape=shape)

        stand_in = replace(reshaped(self.node), inputs=tuple(map(reshaped, self.node.inputs)))
        return lower_node(stand_in, names, self.weights, self.emit)


def _lower_portably(given: NodeToLower) -> PhaseGrid:
    """A `like` input whose size is known is not read, so it needs no name."""
    emit, node, inputs, weights = given
    names = [grid.part((0, 0)) for grid in inputs] + [""] * (len(node.inputs) - len(inputs))
    return PhaseGrid.image(lower_node(node, names, weights, emit))


class Form(NamedTuple):
    method: Method
    reads: Layout = None
    writes: Layout = None
    work: Work = Work()
    #: Emits the nodes, and gives the result in the same way as an input is given.
    lower: Callable[[NodeToLower], Any] = _lower_portably
    #: Winograd's products for one tile. Rounding error grows with them.
    points: int = 1
    #: The bytes of constants that it adds to the file.
    stored: int = 0
    #: Whether it is the portable lowering in pieces, so that `work` is only what the pieces add.
    adds_work: bool = False

    @property
    def key(self) -> str:
        return repr((self.method, self.reads))

    def apply(self, given: NodeToLower) -> Any:
        """As `lower`, but a plain tensor is just its name."""
        inputs = given.inputs if self.reads else list(map(PhaseGrid.image, given.inputs))
        result = self.lower(given._replace(inputs=inputs))
        return result if self.writes else result.part((0, 0))


PORTABLE = Form(Method("portable"), adds_work=True)
