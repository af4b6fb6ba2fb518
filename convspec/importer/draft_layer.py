"""A layer of the spec that is being made, and an ONNX tensor as a view of one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from convspec.graph import ops
from convspec.importer.axis_layout import ArrayShape, AxisLayout
from convspec.importer.model import BlockerError, Operator
from convspec.language.fields import Amounts
from convspec.support.arrays import Array

FIX_THE_SIZE = "import it at one size, as in `--input 3x224x224`"
WEIGHTED = ("conv", "conv_transpose", "linear")
NORMS = ("batch_norm", "group_norm", "instance_norm", "layer_norm")
JOINS = (*ops.OPERATIONS, "concat", "matmul")


@dataclass(eq=False, repr=False)
class DraftLayer:
    """`shapes` has the result's shape at each probe: batch, channels, then the spatial axes.

    A layer with a `blocker` cannot be written. It is made all the same, since it may turn out to
    be a step of a function that can. `formula` computes it on an array of positions by channels.
    `learned` is set if its numbers are known to be a module's parameters.
    """

    kind: str
    operator: Operator
    sources: list["DraftLayer"]
    shapes: list[ArrayShape]
    options: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Array] = field(default_factory=dict)
    like: "DraftLayer | None" = None
    share: "DraftLayer | None" = None
    formula: Callable[..., Any] | None = None
    blocker: BlockerError | None = None
    learned: bool = False
    position: int = 0

    @property
    def channels(self) -> int:
        return self.shapes[0][1]

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return len(self.shapes[0]) - 2

    @property
    def sizes(self) -> tuple[ArrayShape, ...]:
        return tuple(shape[2:] for shape in self.shapes)


@dataclass(eq=False, repr=False)
class View:
    """An ONNX tensor, in terms of a layer. `places` is the tensor at each probe, with each value
    replaced by its index in the layer's flattened result.

    Reshapes and transposes act on the places and add no layer, so they need no patterns.
    `operator` is the last that did.
    """

    layer: DraftLayer
    places: list[Array]
    operator: Operator
    #: The layers that give this tensor in each layout asked for so far, or None where none does.
    arranged: dict[AxisLayout, DraftLayer | None] = field(default_factory=dict)

    @property
    def shapes(self) -> list[ArrayShape]:
        return [each.shape for each in self.places]

    @property
    def ndim(self) -> int:
        return self.places[0].ndim

    def on(self, layer: DraftLayer) -> "View":
        """The same places in another layer of the same shape."""
        return View(layer, self.places, self.operator)


def needed(layers: Iterable[DraftLayer], outputs: Iterable[DraftLayer]) -> list[DraftLayer]:
    """The inputs, and the layers that an output depends on, in their order."""
    wanted, kept = set(outputs), []
    for layer in reversed(list(layers)):
        if layer in wanted or layer.kind == "input":
            wanted.update([*layer.sources, layer.like or layer])
            kept.append(layer)
    return kept[::-1]


def amounts(pairs: Iterable[tuple[int, int]]) -> Any:
    return Amounts(tuple(pairs)).written()


def as_pairs(written: Any, rank: int) -> Array:
    """The reverse of `amounts`."""
    array = np.array(written)
    return np.array(np.broadcast_to(array[:, None] if array.ndim == 1 else array, (rank, 2)))


def short(value: Any) -> int | float:
    """The shortest decimal that is within float32's rounding of a value."""
    exact = float(value)
    candidates = (float(f"{exact:.{digits}g}") for digits in range(1, 10))
    rounded = next((each for each in candidates if abs(each - exact) <= 1.2e-7 * abs(exact)), exact)
    return int(rounded) if rounded.is_integer() and abs(rounded) < 1e6 else rounded
