"""A layer of the spec that is being made, and an ONNX tensor as a view of one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from convspec.diagnostics import Diagnostic
from convspec.importer.probing import Shape
from convspec.importer.source import Operator
from convspec.language.fields import Amounts
from convspec.support.arrays import Array

FIX_THE_SIZE = "import it at one size, as in `--input 3x224x224`"
WEIGHTED = ("conv", "conv_transpose", "linear")
JOINS = ("add", "sub", "mul", "concat")


@dataclass(eq=False, repr=False)
class Layer:
    """`shapes` has the result's shape at each probe: batch, channels, then the spatial axes.

    A layer with a `refusal` cannot be written. It is made all the same, since it may turn out to
    be a step of a function that can. `formula` computes it on an array of positions by channels.
    """

    kind: str
    operator: Operator
    sources: list["Layer"]
    shapes: list[Shape]
    options: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Array] = field(default_factory=dict)
    like: "Layer | None" = None
    share: "Layer | None" = None
    formula: Callable[..., Any] | None = None
    refusal: Diagnostic | None = None
    position: int = 0

    @property
    def channels(self) -> int:
        return self.shapes[0][1]

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return len(self.shapes[0]) - 2

    @property
    def sizes(self) -> tuple[Shape, ...]:
        return tuple(shape[2:] for shape in self.shapes)


class View(NamedTuple):
    """At each probe, the ONNX tensor with each value replaced by its place in `layer`'s result.

    Reshapes and transposes act on the places and add no layer, so they need no patterns.
    """

    layer: Layer
    places: list[Array]
    mover: Operator


def needed(layers: Iterable[Layer], outputs: Iterable[Layer]) -> list[Layer]:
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
