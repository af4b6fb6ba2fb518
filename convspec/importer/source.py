"""An ONNX file, read as the operators that compute its outputs from its inputs."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from onnx import helper, numpy_helper

from convspec.diagnostics import Diagnostic, SpecError, error
from convspec.diagnostics.wording import quoted
from convspec.importer.modules import ModulePath, module_paths
from convspec.runtime.engine import Engine
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory

_READS_ONLY_SHAPE = ("Shape", "Size")
_NEVER_CONSTANT = ("If", "Loop", "Scan", "Bernoulli", "Multinomial", "Random")
_MANUAL = "the manual's page on importing lists what does not import"


@dataclass(eq=False)
class Operator:
    """A node that works on data, not only on shapes and constants."""

    type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    path: ModulePath

    @property
    def output(self) -> str:
        return self.outputs[0]

    def __str__(self) -> str:
        return f"{quoted(self.type)} at node {quoted(self.name or self.output, 200)}"

    def problem(self, reason: str, help: str | None = None) -> Diagnostic:
        return Diagnostic(
            "unsupported-operator", f"cannot import {self}: {reason}", help or _MANUAL
        )

    def refuse(self, reason: str, help: str | None = None) -> SpecError:
        return SpecError([self.problem(reason, help)])


class Source:
    """`data` holds the tensors that depend on an input's values, and `derived` the others that an
    operator reads and that are not stored: folded constants, and arithmetic on shapes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.proto = _read(path)
        graph = self.proto.graph
        self.stored = {tensor.name: tensor for tensor in graph.initializer}
        self.outputs = [each.name for each in graph.output]
        _spell_out_erfc(graph)
        # Keras lists constants of its normalisation layer as inputs that nothing reads.
        read = {*self.outputs, *self.stored, *(name for node in graph.node for name in node.input)}
        self.unread = [each.name for each in graph.input if each.name not in read]
        for index in reversed(range(len(graph.input))):
            if graph.input[index].name not in read:
                del graph.input[index]
        self.inputs = [each for each in graph.input if each.name not in self.stored]
        self.opset = max(
            (each.version for each in self.proto.opset_import if each.domain in ("", "ai.onnx")),
            default=0,
        )
        if not (self.inputs and self.outputs and self.opset):
            raise error("bad-model", f"{path} is not an ONNX model with inputs and outputs")
        self.data = {each.name for each in self.inputs}
        self.sized: set[str] = set()
        self.operators = self._operators(_needed(graph.node, self.outputs))
        self.readers: dict[str, list[Operator]] = {}
        for operator in self.operators:
            for name in operator.inputs:
                self.readers.setdefault(name, []).append(operator)
        self.derived = [
            name for name in self.readers if name and not (name in self.data or name in self.stored)
        ]
        for name in self.outputs:
            if name not in self.data:
                message = f"the output {quoted(name)} does not depend on an input's values"
                raise error("unsupported-operator", message)

    @property
    def files(self) -> set[Path]:
        """The model and its external data."""
        return {self.path} | {
            self.path.parent / entry.value
            for tensor in self.stored.values()
            for entry in tensor.external_data
            if entry.key == "location"
        }

    def array(self, name: str) -> Array:
        # Reading external data stores it in the tensor, which would then be copied with the model.
        tensor = onnx.TensorProto()
        tensor.CopyFrom(self.stored[name])
        try:
            return numpy_helper.to_array(tensor, str(self.path.parent))
        except (OSError, ValueError, onnx.checker.ValidationError) as problem:
            message = f"cannot read the tensor {quoted(name)} of {self.path}"
            raise error("bad-model", message, notes=[str(problem)]) from None

    def engine(self, tensors: Iterable[str], nodes: Iterable[onnx.NodeProto] = ()) -> Engine:
        """The model as it is written, with more nodes, giving more tensors."""
        more = onnx.ModelProto()
        more.graph.node.extend(nodes)
        more.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in set(tensors) - set(self.outputs)
        )
        try:
            # Protobuf merges messages that are written one after the other.
            return Engine(
                self.proto.SerializeToString() + more.SerializeToString(),
                optimize=False,
                data_folder=self.path.parent,
            )
        except SpecError as problem:
            message = f"onnxruntime cannot load {self.path}, so an import could not be verified"
            raise error("bad-model", message, notes=problem.diagnostics[0].notes) from None

    def _operators(self, nodes: list[onnx.NodeProto]) -> list[Operator]:
        on_data = []
        for node in nodes:
            reads_data = not self.data.isdisjoint(node.input)
            if node.op_type.startswith(_NEVER_CONSTANT) or (
                reads_data and node.op_type not in _READS_ONLY_SHAPE
            ):
                self.data.update(filter(None, node.output))
                on_data.append(node)
            elif reads_data or not self.sized.isdisjoint(node.input):
                self.sized.update(node.output)
        paths = module_paths(self.proto.producer_name, on_data)
        return [
            Operator(
                node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}",
                node.name,
                list(node.input),
                list(node.output),
                {each.name: _value(each) for each in node.attribute},
                path,
            )
            for node, path in zip(on_data, paths, strict=True)
        ]


def _read(path: Path) -> onnx.ModelProto:
    if not os.path.isfile(path):
        raise error("bad-model", f"there is no model file {path}")
    need_memory(5 * path.stat().st_size, f"importing {path}")
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as problem:
        raise error("bad-model", f"cannot read {path}: {problem.strerror}") from None
    except Exception:  # protobuf's errors depend on its back end.
        help = "export a PyTorch or Keras model to ONNX first"
        raise error("bad-model", f"{path} is not an ONNX model, or is cut short", help) from None
    if not _has_sound_text(proto):
        raise error("bad-model", f"{path} is damaged: it has a name that is not UTF-8")
    return proto


def _has_sound_text(message: Any) -> bool:
    """Protobuf gives bytes for a string that it cannot decode."""
    for field in message.DESCRIPTOR.fields:
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            value = getattr(message, field.name)
            if isinstance(value, Sequence) and not isinstance(value, str | bytes):
                values = value
            else:
                values = [value] if message.HasField(field.name) else []
            is_sound = _has_sound_text if field.message_type else lambda text: isinstance(text, str)
            if not all(map(is_sound, values)):
                return False
    return True


def _spell_out_erfc(graph: onnx.GraphProto) -> None:
    """Keras on TensorFlow writes GELU with Erfc, which ONNX does not have. It is 1 - Erf."""
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if node.op_type == "Erfc" and len(node.output) == 1:
            one, erf = f"{node.output[0]} (one)", f"{node.output[0]} (erf)"
            graph.node.insert(index + 1, helper.make_node("Sub", [one, erf], node.output))
            node.op_type, node.output[0] = "Erf", erf
            value = helper.make_tensor(one, onnx.TensorProto.FLOAT, [], [1])
            graph.node.insert(index, helper.make_node("Constant", [], [one], value=value))


def _needed(nodes: Iterable[onnx.NodeProto], outputs: list[str]) -> list[onnx.NodeProto]:
    wanted, kept = set(outputs), []
    for node in reversed(list(nodes)):
        if not wanted.isdisjoint(node.output):
            wanted.update(filter(None, node.input))
            kept.append(node)
    return kept[::-1]


def _value(attribute: onnx.AttributeProto) -> Any:
    value = attribute.type and not attribute.ref_attr_name and helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
