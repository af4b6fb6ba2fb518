"""Arithmetic on sizes and indices: done now for a fixed axis, in the model for a dynamic one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convspec.backends.onnx.emitter import Emitter
from convspec.graph.rules import Dims

_NOW: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda left, right: left // right if left.dtype.kind == "i" else left / right,
    "Mod": np.mod,
    "Min": np.minimum,
    "Max": np.maximum,
}


class Term:
    """A small tensor: an array if it is known, or else a name. `/` on integers rounds down, and
    is only for values that are not negative."""

    def __init__(self, emit: Emitter, value: Any, dtype: str = "int64") -> None:
        self.emit = emit
        self.dtype = dtype
        self.known = not isinstance(value, str)
        self.value: Any = np.asarray(value, dtype) if self.known else value

    def __add__(self, other: Any) -> "Term":
        return self._combine("Add", other)

    def __sub__(self, other: Any) -> "Term":
        return self._combine("Sub", other)

    def __mul__(self, other: Any) -> "Term":
        return self._combine("Mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Any) -> "Term":
        return Term(self.emit, other, self.dtype) - self

    def __truediv__(self, other: Any) -> "Term":
        return self._combine("Div", other)

    __floordiv__ = __truediv__

    def __mod__(self, other: Any) -> "Term":
        return self._combine("Mod", other)

    def at_most(self, other: Any) -> "Term":
        return self._combine("Min", other)

    def at_least(self, other: Any) -> "Term":
        return self._combine("Max", other)

    def to(self, dtype: str) -> "Term":
        value = self.value.astype(dtype) if self.known else self.emit.cast(self.value, dtype)
        return Term(self.emit, value, dtype)

    def reshape(self, *shape: int) -> "Term":
        value = self.value.reshape(shape) if self.known else self.emit.reshape(self.value, *shape)
        return Term(self.emit, value, self.dtype)

    def positions(self) -> "Term":
        """0, 1, … up to this size."""
        if self.known:
            return Term(self.emit, np.arange(self.value.item()))
        return Term(self.emit, self.emit("Range", 0, self.emit("Squeeze", self.value), 1))

    @property
    def name(self) -> str:
        return self.emit.constant(self.value, exact=True) if self.known else str(self.value)

    def _combine(self, op_type: str, other: Any) -> "Term":
        other = other if isinstance(other, Term) else Term(self.emit, other, self.dtype)
        if self.known and other.known:
            return Term(self.emit, _NOW[op_type](self.value, other.value), self.dtype)
        return Term(self.emit, self.emit(op_type, self.name, other.name), self.dtype)


class Tensor(NamedTuple):
    """A tensor in the model, with its sizes after the batch axis."""

    name: str
    dims: Dims

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return len(self.dims) - 1

    @property
    def is_dynamic(self) -> bool:
        """Whether the size of a spatial axis is known only at run time."""
        return any(size.dynamic for size in self.dims[1:])

    def size(self, emit: Emitter, axis: int) -> Term:
        """The size of an axis, counted with the batch, as a list of one number."""
        if not self.dims[axis - 1].dynamic:
            return Term(emit, [self.dims[axis - 1].value])
        shape = emit.once(("shape", self.name), lambda: emit("Shape", self.name))
        size = emit.once(("size", self.name, axis), lambda: emit("Gather", shape, [axis]))
        return Term(emit, size)

    def spatial(self, emit: Emitter) -> list[Term]:
        return [self.size(emit, axis) for axis in range(2, self.rank + 2)]


def term(emit: Emitter, value: Term | int) -> Term:
    return value if isinstance(value, Term) else Term(emit, [value])


def sizes_of(emit: Emitter, x: str, shape: Sequence[int | None]) -> list[Term | int]:
    """A tensor's sizes after its batch axis. Those that `shape` lacks are read in the model."""
    found = emit.once(("shape", x), lambda: emit("Shape", x)) if None in shape else ""
    return [size or Term(emit, emit("Gather", found, [axis])) for axis, size in enumerate(shape, 1)]


def vector(emit: Emitter, parts: Sequence[Term | int]) -> str:
    """Numbers and lists of one number, as one list."""
    terms = [term(emit, part) for part in parts]
    if all(each.known for each in terms):
        return emit.constant(np.concatenate([each.value for each in terms]))
    return emit("Concat", *(each.name for each in terms), axis=0)
