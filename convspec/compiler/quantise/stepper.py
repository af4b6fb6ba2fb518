"""The float network, run one layer at a time so that any tensor can be read or replaced."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from convspec.backends.onnx import saving
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.lower import lower_node
from convspec.backends.onnx.model import assemble, tensor_info
from convspec.compiler.quantise.layers import FusedLayer
from convspec.compiler.quantise.samples import Arrays
from convspec.graph import Graph, Node
from convspec.runtime.engine import Engine
from convspec.support.arrays import Array, Weights
from convspec.support.machine import default_threads

LiveTensors = dict[Node, Array]
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
#: Each holds a sample's live tensors.
_MOST_WORKERS = 8


class Stepper:
    """A sample runs on one thread, so no result depends on the number of cores."""

    def __init__(self, graph: Graph, weights: Weights, layers: Sequence[FusedLayer]) -> None:
        self.graph, self.layers = graph, layers
        self._engines = [_engine(layer, weights) for layer in layers]
        last_reader = {source: layer for layer in layers for source in layer.inputs}
        self._spent: dict[FusedLayer, list[Node]] = {layer: [] for layer in layers}
        for source in last_reader.keys() - graph.outputs.values():
            self._spent[last_reader[source]].append(source)

    def walk(self, sample: Arrays) -> Iterator[tuple[Node, LiveTensors, int]]:
        """Each tensor as it is made, all that are then alive, and the number of layers run."""
        values = {node: sample[name] for name, node in self.graph.inputs.items()}
        for node in self.graph.inputs.values():
            yield node, values, 0
        for index, layer in enumerate(self.layers):
            self._step(index, values)
            yield layer.result, values, index + 1

    def finish(self, values: LiveTensors, done: int) -> Arrays:
        """The outputs, from the tensors that are alive after that many layers."""
        values = dict(values)
        for index in range(done, len(self.layers)):
            self._step(index, values)
        return {name: values[node] for name, node in self.graph.outputs.items()}

    def __call__(self, sample: Arrays) -> Arrays:
        return self.finish({node: sample[name] for name, node in self.graph.inputs.items()}, 0)

    def _step(self, index: int, values: LiveTensors) -> None:
        layer = self.layers[index]
        feeds = {f"x{number}": values[each] for number, each in enumerate(layer.inputs)}
        (values[layer.result],) = self._engines[index](feeds).values()
        for source in self._spent[layer]:
            del values[source]


def in_parallel(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int | None
) -> Iterator[_Result]:
    """The results in order, with only a few items read ahead."""
    workers, waiting = min(threads or default_threads(), _MOST_WORKERS), iter(items)
    with ThreadPoolExecutor(workers) as pool:
        running = [pool.submit(work, item) for item in islice(waiting, workers)]
        while running:
            running += [pool.submit(work, item) for item in islice(waiting, 1)]
            yield running.pop(0).result()


def _engine(layer: FusedLayer, weights: Weights) -> Engine:
    names = [f"x{number}" for number in range(len(layer.inputs))]
    inputs = [
        tensor_info(name, [1, *(None if s.dynamic else s.value for s in each.dims)], each.dtype)
        for name, each in zip(names, layer.inputs, strict=True)
    ]
    emit = Emitter(reserved=names)
    for node in layer.nodes:
        names = [lower_node(node, names, weights, emit)]
    model = assemble(emit, inputs, [tensor_info(emit("Identity", *names), None)], {})
    return Engine(b"".join(saving.pieces(model)), threads=1, keep_memory=False)
