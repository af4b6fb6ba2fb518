"""Rewriting a model, in place, as the flat float32 graph that the rest of the importer reads."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from convspec.diagnostics import error
from convspec.diagnostics.wording import did_you_mean, quoted
from convspec.support.arrays import Array

_HALVES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
#: What exporters call an axis that has no name. Two such axes are unrelated.
_NO_NAME = ("?", "None", "-1", "*", "unk")
_OF_THE_OUTPUTS = ("convspec.outputs", "convspec.labels", "convspec.activations")
_KEEPS_INDICES = ("Cast", "Identity", "Squeeze", "Unsqueeze")


def inline_functions(proto: onnx.ModelProto) -> None:
    if not proto.functions:
        return
    try:
        proto.CopyFrom(onnx.inliner.inline_local_functions(proto, convert_version=True))
    except (RuntimeError, onnx.checker.ValidationError) as problem:
        message = "the model's local functions cannot be expanded"
        raise error("bad-model", message, notes=[str(problem)[-400:]]) from None


def cut_at(proto: onnx.ModelProto, outputs: Sequence[str]) -> None:
    """Each name is a tensor's, or that of a node, which stands for its first result."""
    graph = proto.graph
    tensors = {node.name: node.output[0] for node in graph.node if node.output}
    tensors |= {name: name for node in graph.node for name in node.output if name}
    for name in outputs:
        if name not in tensors:
            message = f"the model has no tensor or node {quoted(name, 200)}"
            raise error("unknown-name", message, did_you_mean(name, _likely(name, tensors)))
    del graph.output[:]
    for name in dict.fromkeys(tensors[name] for name in outputs):
        graph.output.add(name=name)
    for entry in proto.metadata_props:
        if entry.key in _OF_THE_OUTPUTS:
            entry.value = "{}"


def cut_before_argmax(graph: onnx.GraphProto) -> dict[str, int]:
    """Makes an output that is an ArgMax give the scores. Returns each such output's class axis."""
    makers = {name: node for node in graph.node for name in node.output}
    read = {name for node in graph.node for name in node.input}
    axes = {}
    for output in graph.output:
        last = node = makers.get(output.name)
        for _ in _KEEPS_INDICES:
            if node and node.input and node.op_type in _KEEPS_INDICES:
                node = makers.get(node.input[0])
        if last and node and node.op_type == "ArgMax" and output.name not in read:
            axes[output.name] = next((each.i for each in node.attribute if each.name == "axis"), 0)
            last.CopyFrom(helper.make_node("Identity", node.input[:1], [output.name]))
            for each in (output, *graph.value_info):
                if each.name == output.name:
                    each.ClearField("type")
    return axes


def add_axes(graph: onnx.GraphProto, output: str, axes: Sequence[int], opset: int) -> str:
    """Adds an output that is this one with axes of size 1, and returns its name."""
    name, stored = f"{output} (unsqueezed)", f"{output} (axes)"
    if opset < 13:
        graph.node.append(helper.make_node("Unsqueeze", [output], [name], axes=axes))
    else:
        graph.initializer.append(numpy_helper.from_array(np.array(axes, np.int64), stored))
        graph.node.append(helper.make_node("Unsqueeze", [output, stored], [name]))
    graph.output.add(name=name)
    return name


def drop_unused(graph: onnx.GraphProto) -> list[str]:
    """Drops what no output depends on, and returns the names of the inputs among it. Keras lists
    the constants of its normalisation layer as such inputs."""
    wanted = {each.name for each in graph.output}
    for index in reversed(range(len(graph.node))):
        if wanted.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            wanted.update(tensors_read(graph.node[index]))
    stored = {tensor.name for tensor in graph.initializer}
    unused = [each.name for each in graph.input if each.name not in wanted | stored]
    for index in reversed(range(len(graph.input))):
        if graph.input[index].name in unused:
            del graph.input[index]
    return unused


def tensors_read(node: onnx.NodeProto) -> Iterator[str]:
    """The branches of control flow read tensors that are not among the node's inputs."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from tensors_read(inner)


def unname_axes(graph: onnx.GraphProto) -> None:
    """onnxruntime would otherwise take the axes that are all called `?` to be equal."""
    for each in (*graph.input, *graph.value_info, *graph.output):
        for axis in each.type.tensor_type.shape.dim:
            if axis.dim_param in _NO_NAME or axis.dim_value < 0:
                axis.Clear()


def widen_to_float32(graph: onnx.GraphProto, folder: Path) -> bool:
    """Returns whether anything had 16 bits."""
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    tensors = [*graph.initializer, *(each.t for each in attributes)]
    tensors = [each for each in tensors if each.data_type in _HALVES]
    casts = [each for each in attributes if each.name == "to" and each.i in _HALVES]
    types = [each.type.tensor_type for each in (*graph.input, *graph.value_info, *graph.output)]
    types = [each for each in types if each.elem_type in _HALVES]
    for tensor in tensors:
        array = to_array(tensor, folder).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    for cast in casts:
        cast.i = onnx.TensorProto.FLOAT
    for each in types:
        each.elem_type = onnx.TensorProto.FLOAT
    return bool(tensors or casts or types)


def spell_out_erfc(graph: onnx.GraphProto) -> None:
    """Keras on TensorFlow writes GELU with Erfc, which ONNX does not have. It is 1 - Erf."""
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if node.op_type == "Erfc" and len(node.output) == 1:
            one, erf = f"{node.output[0]} (one)", f"{node.output[0]} (erf)"
            graph.node.insert(index + 1, helper.make_node("Sub", [one, erf], node.output))
            node.op_type, node.output[0] = "Erf", erf
            value = helper.make_tensor(one, onnx.TensorProto.FLOAT, [], [1])
            graph.node.insert(index, helper.make_node("Constant", [], [one], value=value))


def to_array(stored: onnx.TensorProto, folder: Path) -> Array:
    # Reading external data stores it in the tensor, which would then be copied with the model.
    tensor = onnx.TensorProto()
    tensor.CopyFrom(stored)
    try:
        return numpy_helper.to_array(tensor, str(folder))
    except (OSError, ValueError, onnx.checker.ValidationError) as problem:
        message = f"cannot read the model's tensor {quoted(stored.name)}"
        raise error("bad-model", message, notes=[str(problem)]) from None


def _likely(name: str, known: Iterable[str]) -> list[str]:
    """Only so many names are compared, so those that start as this one does go first."""
    return sorted(known, key=lambda each: not each.startswith(name[: len(name) // 2]))
