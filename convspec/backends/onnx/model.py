"""From emitted nodes to an ONNX model, whose weights stay arrays until they are written."""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from convspec.backends.onnx.emitter import Emitter
from convspec.graph import Graph, Node
from convspec.support.arrays import Array


class Model(NamedTuple):
    """`proto` is whole but for its initializers, which are `constants`."""

    proto: onnx.ModelProto
    constants: dict[str, Array]

    @property
    def size(self) -> int:
        """About the bytes of its file."""
        return int(self.proto.ByteSize()) + sum(
            len(name) + 16 + array.nbytes for name, array in self.constants.items()
        )


def finish(
    emit: Emitter, graph: Graph, names: Mapping[Node, str], outputs: Mapping[str, Node]
) -> Model:
    """Name each result after its layer, and store its shape. `names` holds the nodes whose
    tensors exist in the model as they do in the graph."""
    final = {name: name for name in graph.inputs}
    for name, node in outputs.items():
        emit.layer = node.scope.path
        final[emit("Identity", names[node]) if names[node] in final else names[node]] = name
    inner = []
    for node, name in names.items():
        if name not in final:
            final[name] = emit.new_name(node.layer_name) if node.layer_name else name
            inner.append(_described(final[name], node, emit.batch))
    model = assemble(
        emit,
        [_described(name, node, emit.batch) for name, node in graph.inputs.items()],
        [_described(name, node, emit.batch) for name, node in outputs.items()],
        final,
    )
    model.proto.graph.name, model.proto.doc_string = graph.name or "network", graph.description
    model.proto.graph.value_info.extend(inner)
    return model


def assemble(
    emit: Emitter,
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
    renamed: Mapping[str, str],
) -> Model:
    opsets = [helper.make_opsetid("", emit.opset)]
    proto = onnx.ModelProto(
        ir_version=helper.find_min_ir_version_for(opsets),
        opset_import=opsets,
        producer_name="convspec",
    )
    proto.graph.name = "network"
    proto.graph.input.extend(inputs)
    proto.graph.output.extend(outputs)
    for name, op_type, read, written, attributes, layer, unused in emit.nodes:
        sources = [renamed.get(each, each) for each in read]
        results = [*unused, renamed.get(written, written)]
        node = proto.graph.node.add(
            name=name, op_type=op_type, input=sources, output=results, doc_string=layer
        )
        node.attribute.extend(
            _attribute(key, tuple(value) if isinstance(value, list) else value)
            for key, value in attributes.items()
        )
    used = {name for node in emit.nodes for name in node.inputs}
    return Model(proto, {name: array for name, array in emit.constants.items() if name in used})


@lru_cache(maxsize=1024, typed=True)
def _attribute(key: str, value: Hashable) -> onnx.AttributeProto:
    return helper.make_attribute(key, value)


def tensor_info(
    name: str, shape: Sequence[int | str | None] | None, dtype: str = "float32"
) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def _described(name: str, node: Node, batch: int | None) -> onnx.ValueInfoProto:
    shape: list[int | str | None] = [batch or "batch"]
    for axis, size in enumerate(node.dims):
        dynamic = [formula for formula in size.formulas if formula.axis.dynamic]
        exact = len(dynamic) == 1 and (axis > 0 or node.dtype == "int64")
        shape.append(str(dynamic[0]) if exact else None if dynamic else size.value)
    return tensor_info(name, shape, node.dtype)
