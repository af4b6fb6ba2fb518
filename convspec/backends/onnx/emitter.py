"""Collects ONNX nodes and constants, each named after the layer that it belongs to."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convspec.support.arrays import Array
from convspec.support.unique_names import UniqueNames

DEFAULT_OPSET = 18
OPSETS = range(13, 24)
_ELEMENT_TYPES = {"float32": 1, "uint8": 2, "uint16": 4, "int32": 6, "int64": 7, "float64": 11}


class Emitted(NamedTuple):
    name: str
    op_type: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]
    layer: str
    #: Outputs that come before `output`, and that nothing reads.
    unused: tuple[str, ...] = ()


class Emitter:
    """Tensors are passed by name. A number or a list given as an input becomes a constant."""

    def __init__(
        self, opset: int = DEFAULT_OPSET, reserved: Sequence[str] = (), batch: int | None = None
    ) -> None:
        self.opset = opset
        self.batch = batch
        self.layer = ""
        self.nodes: list[Emitted] = []
        #: For each tensor that a node gives.
        self.op_types: dict[str, str] = {}
        self.constants: dict[str, Array] = {}
        self._tensor_names = UniqueNames(reserved, "_")
        self._node_names = UniqueNames(separator="_")
        self._derived: set[str] = set()
        self._shared: dict[Hashable, Any] = {}

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node, and returns its output. None leaves an optional input out."""
        names = [
            each if isinstance(each, str) else "" if each is None else self.constant(each)
            for each in inputs
        ]
        while names and not names[-1]:
            names.pop()
        if not all(name in self.constants or name in self._derived for name in names):
            return self._add(op_type, names, attributes)
        # A runtime folds this node into a constant, which is worth having only once.
        key = (op_type, *names, repr(attributes))
        result: str = self.once(key, lambda: self._add(op_type, names, attributes))
        self._derived.add(result)
        return result

    def _add(self, op_type: str, names: list[str], attributes: dict[str, Any]) -> str:
        detailed = f"{self.layer}/{op_type}"
        name = self._node_names.new(
            detailed if self.layer in self._node_names else self.layer or op_type
        )
        result = self.new_name(detailed)
        self.op_types[result] = op_type
        self.nodes.append(Emitted(name, op_type, names, result, attributes, self.layer))
        return result

    def new_name(self, wanted: str) -> str:
        return self._tensor_names.new(wanted)

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def constant(self, value: Any, name: str | None = None, exact: bool = False) -> str:
        """Floats become float32, unless `exact`. Equal unnamed constants are stored once."""
        array = np.asarray(value)
        narrows = array.dtype == np.float64 and not exact
        array = np.asarray(array, np.float32 if narrows else None, order="C")

        def store() -> str:
            stored = self.new_name(name or f"{self.layer}/constant")
            self.constants[stored] = array
            return stored

        if name:
            return store()
        return str(self.once((array.dtype, array.shape, array.tobytes()), store))

    def weight(self, array: Array, name: str) -> str:
        """A learned tensor. The runtime widens one in float16 once, when it loads the model."""
        stored = self.constant(array, name)
        return self.cast(stored, "float32") if array.dtype == np.float16 else stored

    def cast(self, x: Any, dtype: str) -> str:
        return self("Cast", x, to=_ELEMENT_TYPES[dtype])

    def top_indices(self, x: str, count: str) -> str:
        """Of the largest values, in order. They are TopK's second output."""
        indices = self("TopK", x, count)
        self.nodes[-1] = self.nodes[-1]._replace(unused=(self.new_name(f"{self.layer}/TopK"),))
        return indices

    def reshape(self, x: str, *shape: int) -> str:
        return self("Reshape", x, [*shape])

    def transpose(self, x: str, *order: int) -> str:
        return self("Transpose", x, perm=order)

    def reduce(self, op_type: str, x: str, axes: Sequence[int], keep: bool = True) -> str:
        if self.opset >= 18 or op_type == "ReduceSum":
            return self(op_type, x, [*axes], keepdims=int(keep))
        return self(op_type, x, axes=axes, keepdims=int(keep))
