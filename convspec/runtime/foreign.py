"""What an ONNX graph shows of how it is fed and of what it gives, where its file does not say."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from convspec.data.port import Port
from convspec.language.media import ImageOptions
from convspec.support.arrays import Array
from convspec.tasks.base import Origin, Output

_TO_FIRST, _TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
_UNCHANGED = {"Cast", "CastLike", "Identity", "Dropout", "QuantizeLinear", "DequantizeLinear"}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div"}
#: These move, pick or average values, so that probabilities stay probabilities.
_KEEPS_BOUNDS = _UNCHANGED | {
    "AveragePool", "DepthToSpace", "Flatten", "Gather", "GlobalAveragePool", "GlobalMaxPool",
    "MaxPool", "ReduceMax", "ReduceMean", "Reshape", "Resize", "Slice", "Squeeze", "Transpose",
    "Unsqueeze", "Upsample",
}  # fmt: skip
_ACTIVATIONS = {
    "Softmax": "softmax", "LogSoftmax": "log_softmax", "Sigmoid": "sigmoid",
    "HardSigmoid": "sigmoid", "Tanh": "tanh", "ArgMax": "argmax",
}  # fmt: skip
#: An activation and the node after it, which together still give probabilities.
_PAIRS: dict[tuple[str | None, str], str] = {
    ("sigmoid", "Clip"): "sigmoid",
    ("softmax", "Clip"): "softmax",
    ("log_softmax", "Exp"): "softmax",
}
_DROPS_AN_AXIS = {"ArgMax", "Gather", "ReduceMax", "ReduceMean", "ReduceSum", "Squeeze"}
#: These work in either layout, so the layout shows before them.
_ANY_LAYOUT = _UNCHANGED | _ARITHMETIC | {"Clip", "Relu", "Greater", *_ACTIVATIONS} - {"ArgMax"}


def shown_by(
    model: Path | onnx.ModelProto,
    inputs: Mapping[str, Port],
    outputs: dict[str, Output],
    origin: Origin,
) -> tuple[dict[str, Port], dict[str, Output]]:
    if isinstance(model, Path):
        model = onnx.load(model, "protobuf", load_external_data=False)
    if origin == "release 0.1":
        # Each node names its layer, and an input subtracts only when it has a `mean` or a `std`.
        layers = {node.doc_string for node in model.graph.node if node.op_type == "Sub"}
        ports = {name: port._replace(normalises=name in layers) for name, port in inputs.items()}
        return ports, outputs
    graph = _Graph(model.graph)
    ports = {name: graph.port(name, port) for name, port in inputs.items()}
    return ports, {name: graph.output(name, each, ports) for name, each in outputs.items()}


class _Graph:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._makers = {name: node for node in graph.node for name in node.output}
        self._readers: dict[str, list[onnx.NodeProto]] = {}
        self._constants = {each.name: each for each in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self._constants[node.output[0]] = node.attribute[0].t
            for name in node.input if node.op_type != "Shape" else ():
                self._readers.setdefault(name, []).append(node)

    def port(self, name: str, port: Port) -> Port:
        """Follows the input through its scaling, up to the first real layer."""
        if len(port.shape) != 3:
            return port
        scale, shift = np.ones(1), np.zeros(1)
        is_last = port.shape[2] in (1, 3, 4) and port.shape[0] not in (1, 3, 4)
        is_known = False
        while len(readers := self._readers.get(name, [])) == 1:
            (node,) = readers
            if node.op_type == "Transpose" and _order(node) == _TO_FIRST:
                is_last = is_known = True
            elif step := self._scaling(node, name):
                if len({len(scale), len(step[0])} - {1}) > 1:
                    break
                scale, shift = scale * step[0], shift * step[0] + step[1]
            elif node.op_type not in _UNCHANGED:
                break
            name = node.output[0]
        if not is_known and any(node.op_type == "Conv" for node in readers):
            is_last = False
        white, centres = _white(scale, shift)
        white = 255 if port.dtype == "uint8" else white
        image = ImageOptions.model_construct(range=white) if white else None
        return port._replace(image=image, normalises=bool(white and centres), channels_last=is_last)

    def _scaling(self, node: onnx.NodeProto, name: str) -> tuple[Array, Array] | None:
        """The scale and shift of arithmetic with a constant for all channels, or for each."""
        if node.op_type not in _ARITHMETIC:
            return None
        comes_first = node.input[0] == name
        tensor = self._constants.get(node.input[1] if comes_first else node.input[0])
        is_ordered = comes_first or node.op_type in ("Add", "Mul")
        if not is_ordered or tensor is None or tensor.external_data or np.prod(tensor.dims) > 4:
            return None
        value = numpy_helper.to_array(tensor).astype(np.float64).ravel()
        if node.op_type in ("Add", "Sub"):
            return np.ones_like(value), value if node.op_type == "Add" else -value
        if not value.all():
            return None
        return value if node.op_type == "Mul" else 1 / value, np.zeros_like(value)

    def output(self, name: str, output: Output, inputs: Mapping[str, Port]) -> Output:
        output = output._replace(activation=self._activation(name))
        if self._lacks_channels(name, output, inputs):
            return output._replace(shape=(1, *output.shape), channel_axis=None)
        if len(output.shape) == 3 and self._is_channels_last(name, inputs):
            return output._replace(shape=(output.shape[2], *output.shape[:2]), channel_axis=-1)
        return output

    def _activation(self, name: str) -> str | None:
        found, waiting, seen = set(), [name], set()
        while waiting:
            node = self._makers.get(name := waiting.pop())
            if name in seen:
                continue
            seen.add(name)
            if node and node.op_type in ("Concat", "Mean", "Max"):
                waiting += node.input
            elif node and node.op_type in _KEEPS_BOUNDS:
                waiting.append(node.input[0])
            elif node and node.op_type in ("Exp", "Clip"):
                found.add(_PAIRS.get((self._activation(node.input[0]), node.op_type), ""))
            else:
                found.add(_ACTIVATIONS.get(node.op_type, "") if node else "")
        return (found.pop() or None) if len(found) == 1 else None

    def _lacks_channels(self, name: str, output: Output, inputs: Mapping[str, Port]) -> bool:
        """Whether it is a map with one value at each position, and no axis for that."""
        if len(output.shape) < 2:
            return False
        if output.activation == "argmax" and len(output.shape) == 2:
            return True
        maker = self._makers.get(self._before_pointwise(name))
        was_dropped = maker is not None and maker.op_type in _DROPS_AN_AXIS
        for port in inputs.values():
            sizes = tuple(size if isinstance(size, int) else None for size in port.spatial)
            if output.shape == sizes and (all(sizes) or was_dropped):
                return True
        return False

    def _is_channels_last(self, name: str, inputs: Mapping[str, Port]) -> bool:
        name = self._before_pointwise(name)
        if node := self._makers.get(name):
            return node.op_type == "Transpose" and _order(node) == _TO_LAST
        return name in inputs and inputs[name].channels_last

    def _before_pointwise(self, name: str) -> str:
        """The last tensor before this one whose maker may have changed the layout."""
        while (node := self._makers.get(name)) and node.op_type in _ANY_LAYOUT:
            name = next((each for each in node.input if each not in self._constants), "")
        return name


def _order(node: onnx.NodeProto) -> list[int]:
    return next((list(each.ints) for each in node.attribute if each.name == "perm"), [])


def _white(scale: Array, shift: Array) -> tuple[int | None, bool]:
    """The white that this scaling is written for, if it shows one, and whether it has a mean."""
    mean, std = -shift / scale, 1 / np.abs(scale)
    if mean.max() > 2 or std.min() > 16:
        return 255, bool(mean.any())
    if (0 < mean.min() <= mean.max() < 1 and std.max() <= 1) or np.allclose(scale, 255):
        return 1, bool(mean.any())
    return None, False
