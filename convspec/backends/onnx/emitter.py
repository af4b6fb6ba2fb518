"""Collects ONNX nodes and constants, each named after the layer that it belongs to."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convspec.backends.arrays import Array

DEFAULT_OPSET = 18
OPSETS = range(13, 24)


class Emitted(NamedTuple):
    name: str
    op_type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    layer: str


class Emitter:
    """Tensors are passed by name. A number or a list given as an input becomes a constant."""

    def __init__(
        self,
        opset: int = DEFAULT_OPSET,
        half: bool = False,
        reserved: Sequence[str] = (),
        batch: int | None = None,
    ) -> None:
        self.opset = opset
        self.half = half
        self.batch = batch
        self.layer = ""
        self.nodes: list[Emitted] = []
        self.constants: dict[str, Array] = {}
        self._tensor_names = dict.fromkeys(reserved, 0)
        self._node_names: dict[str, int] = {}
        self._shared: dict[Hashable, Any] = {}

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(op_type, 1, *inputs, **attributes)[0]

    def several(self, op_type: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        """A node with several outputs. None leaves an optional input out."""
        names = [
            each if isinstance(each, str) else "" if each is None else self.constant(each)
            for each in inputs
        ]
        while names and not names[-1]:
            names.pop()
        detailed = f"{self.layer}/{op_type}"
        name = _unique(
            detailed if self.layer in self._node_names else self.layer or op_type, self._node_names
        )
        results = [self.new_name(detailed) for _ in range(outputs)]
        self.nodes.append(Emitted(name, op_type, names, results, attributes, self.layer))
        return results

    def new_name(self, wanted: str) -> str:
        return _unique(wanted, self._tensor_names)

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def constant(self, value: Any, name: str | None = None, exact: bool = False) -> str:
        """Floats become float32, unless `exact`. Equal unnamed constants are stored once."""
        array = np.asarray(value)
        array = np.asarray(
            array, np.float32 if array.dtype == np.float64 and not exact else None, order="C"
        )

        def store() -> str:
            stored = self.new_name(name or f"{self.layer}/constant")
            self.constants[stored] = array
            return stored

        return (
            store() if name else str(self.once((array.dtype, array.shape, array.tobytes()), store))
        )

    def weight(self, array: Array, name: str) -> str:
        """A learned tensor. In half precision it is stored so, unless it would overflow, and the
        runtime widens it once, when it loads the model."""
        if self.half and array.ndim > 1 and np.abs(array).max() <= np.finfo(np.float16).max:
            return self.cast(self.constant(array.astype(np.float16), name), "float32")
        return self.constant(array, name)

    def cast(self, x: Any, dtype: str) -> str:
        return self("Cast", x, to={"float32": 1, "int64": 7, "float64": 11}[dtype])

    def reshape(self, x: str, *shape: int) -> str:
        return self("Reshape", x, [*shape])

    def transpose(self, x: str, *order: int) -> str:
        return self("Transpose", x, perm=order)

    def reduce(self, op_type: str, x: str, axes: Sequence[int], keep: bool = True) -> str:
        if self.opset >= 18 or op_type == "ReduceSum":
            return self(op_type, x, [*axes], keepdims=int(keep))
        return self(op_type, x, axes=axes, keepdims=int(keep))


def _unique(wanted: str, taken: dict[str, int]) -> str:
    name = wanted
    while name in taken:
        taken[wanted] += 1
        name = f"{wanted}_{taken[wanted]}"
    taken[name] = 0
    return name
