"""The ONNX model that is being verified: what it is made of, and running it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import onnx

from convspec.runtime.engine import Engine, Provider
from convspec.runtime.metadata import dtype_of, fixed_size
from convspec.support.arrays import Array

#: `float16 weights` are widened before they are used; in `float16` the arithmetic is narrow too.
NumberFormat: TypeAlias = Literal["float32", "float16 weights", "float16", "quantised"]
Runner: TypeAlias = Callable[[Mapping[str, Array]], dict[str, Array]]
_QUANTISED_OPS = ("Quantize", "Dequantize", "QLinear", "QGemm", "Integer", "NBits")


class ModelFile:
    """`data_folder` holds the external data of a model that is given as bytes."""

    def __init__(
        self,
        source: Path | bytes,
        name: str = "the model",
        data_folder: Path | None = None,
        provider: Provider = "cpu",
    ) -> None:
        self.name = name
        self.provider = provider
        self.data_folder = source.parent if isinstance(source, Path) else data_folder
        self.engine = Engine(source, provider, exact=True, data_folder=data_folder)
        self.inputs = {each.name: each for each in self.engine.session.get_inputs()}
        self.outputs = self.engine.names
        self.metadata: dict[str, str] = self.engine.session.get_modelmeta().custom_metadata_map
        self.proto = (
            onnx.load(source, "protobuf", load_external_data=False)
            if isinstance(source, Path)
            else onnx.load_from_string(source)
        )
        self.is_ours = self.proto.producer_name == "convspec"

    @cached_property
    def precision(self) -> NumberFormat:
        """Read from the graph, since only our own files record it."""
        graph = self.proto.graph
        if any(word in node.op_type for node in graph.node for word in _QUANTISED_OPS):
            return "quantised"
        halves = {
            each.name for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT16
        }
        readers = {node.op_type for node in graph.node if halves.intersection(node.input)}
        if not self.is_ours and readers - {"Cast"}:
            return "float16"
        if any("float16" in each.type for each in self.inputs.values()):
            return "float16"
        return "float16 weights" if readers else "float32"

    @cached_property
    def batch(self) -> int | None:
        """The batch, if it is fixed."""
        sizes = [size for each in self.inputs.values() for size in each.shape[:1]]
        return next(filter(fixed_size, sizes), None)

    def dtype(self, input: str) -> np.dtype[np.generic]:
        return np.dtype(dtype_of(self.inputs[input]))

    def takes(self, input: str, shape: tuple[int, ...]) -> bool:
        """Whether one sample of this shape fits. A model need not state any shape."""
        stated = [fixed_size(size) for size in self.inputs[input].shape]
        return not stated or (
            len(stated) == len(shape) + 1
            and all(stated[axis] in (None, size) for axis, size in enumerate(shape, 1))
        )

    def __call__(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs of the file as it is shipped, for any number of samples."""
        return self._in_batches(self.engine, feeds)

    def exposing(self, read_by: Collection[str] | None = None) -> Runner:
        """Runs the model for its inner tensors: all of them, or those that these operators read.
        That switches fusions off, so it never stands in for running the file as it is shipped."""
        graph = self.proto.graph
        names = [name for node in graph.node if node.op_type != "Constant" for name in node.output]
        wanted = set(names)
        if read_by is not None:
            wanted &= {node.input[0] for node in graph.node if node.op_type in read_by}
        if self.is_ours:
            # The others are a lowering's own, and may be in any layout.
            wanted &= {each.name for each in graph.value_info}
        engine = self.with_outputs([name for name in names if name and name in wanted])
        return lambda feeds: self._in_batches(engine, feeds)

    def with_outputs(self, names: Iterable[str]) -> Engine:
        outputs = self.proto.graph.output
        outputs.extend(onnx.ValueInfoProto(name=each) for each in names if each not in self.outputs)
        source = self.proto.SerializeToString()
        del outputs[len(self.outputs) :]
        return Engine(
            source, self.provider, exact=True, optimize=False, data_folder=self.data_folder
        )

    def _in_batches(self, engine: Engine, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """A last batch that is short is filled with repeats, whose results are dropped."""
        samples, size = len(next(iter(feeds.values()))), self.batch
        if size is None or size == samples:
            return _arrays_in(engine(feeds))
        parts = []
        for start in range(0, samples, size):
            picks = np.arange(start, start + size) % samples
            parts.append(_arrays_in(engine({name: each[picks] for name, each in feeds.items()})))
        return {
            name: np.concatenate([part[name] for part in parts])[:samples]
            if first.shape[:1] == (size,)
            else first
            for name, first in parts[0].items()
        }


def _arrays_in(results: Mapping[str, object]) -> dict[str, Array]:
    """A model's sequences and maps are nothing that a spec could give."""
    return {name: value for name, value in results.items() if isinstance(value, np.ndarray)}
