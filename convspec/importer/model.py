"""An ONNX model, as the operators that compute its outputs from its inputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices, quoted
from convspec.importer import standardising
from convspec.importer.module_paths import ModulePath, module_paths
from convspec.importer.reading import opset_of
from convspec.runtime.engine import Engine
from convspec.support.arrays import Array

_READS_ONLY_SHAPE = ("Shape", "Size")
_NEVER_CONSTANT = ("Bernoulli", "Multinomial", "Random")
_KEEPS_VALUES = ("Cast", "Expand", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


@dataclass(eq=False)
class Operator:
    """A node that works on data, not only on shapes and constants."""

    type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    path: ModulePath
    node: onnx.NodeProto

    @property
    def output(self) -> str:
        return self.outputs[0]

    @property
    def label(self) -> str:
        return self.name or self.output

    def __str__(self) -> str:
        return f"{quoted(self.type)} at node {quoted(self.label, 200)}"

    def refuse(self, reason: str, help: str | None = None) -> "BlockerError":
        return BlockerError(self, reason, help)


class BlockerError(Exception):
    """An operator that no layers can stand for."""

    def __init__(self, operator: Operator, reason: str, help: str | None) -> None:
        super().__init__(reason)
        self.operator, self.reason, self.help = operator, reason, help


class OnnxModel:
    """Every tensor is of one of three sorts. `data` depend on the values of an input, `sized` only
    on its size, and the rest are constant. `derived` lists the sized and constant tensors that
    operators read and that are not `stored`.

    `parameters` is known only of a PyTorch module: it names the stored tensors that are learned.
    """

    def __init__(
        self,
        proto: onnx.ModelProto,
        name: str,
        folder: Path,
        outputs: Sequence[str] = (),
        parameters: Iterable[str] | None = None,
    ) -> None:
        self.proto, self.name, self.folder = proto, name, folder
        self.is_module = parameters is not None
        self.opset = opset_of(proto)
        self.data_files = {
            folder / entry.value
            for tensor in proto.graph.initializer
            for entry in tensor.external_data
            if entry.key == "location"
        }
        self.notes: list[str] = []
        #: For each output that was an ArgMax, and is now its scores, the axis of the classes.
        self.class_axes: Mapping[str, int] = {}
        self._standardise(outputs)
        graph = proto.graph
        self.stored = {tensor.name: tensor for tensor in graph.initializer}
        self.inputs = [each for each in graph.input if each.name not in self.stored]
        self.outputs = [each.name for each in graph.output]
        self.data = {each.name for each in self.inputs}
        self.sized: set[str] = set()
        #: For each tensor that holds the values of a parameter, in any shape, that one's name.
        self.parameters = {name: name for name in parameters or ()}
        #: The tensors that are computed from parameters in some other way.
        self.reparametrised: set[str] = set()
        self.operators = self._operators()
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
                raise error("unsupported-operator", message, "leave it out with `--outputs`")

    def array(self, name: str) -> Array:
        return standardising.to_array(self.stored[name], self.folder)

    def engine(self, tensors: Iterable[str], nodes: Iterable[onnx.NodeProto] = ()) -> Engine:
        """Runs the model with these nodes added, and gives these tensors beside its outputs."""
        more = onnx.ModelProto()
        more.graph.node.extend(nodes)
        more.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in set(tensors) - set(self.outputs)
        )
        try:
            # Protobuf merges messages that are written one after the other.
            content = self.proto.SerializeToString() + more.SerializeToString()
            return Engine(content, optimize=False, data_folder=self.folder)
        except SpecError as problem:
            raise self.cannot_load(problem) from None

    def cannot_load(self, problem: SpecError) -> SpecError:
        if problem.diagnostics[0].code != "bad-model":
            return problem
        message = f"onnxruntime cannot load {self.name}, so an import could not be verified"
        return error("bad-model", message, notes=problem.diagnostics[0].notes)

    def _standardise(self, outputs: Sequence[str]) -> None:
        standardising.inline_functions(self.proto)
        graph = self.proto.graph
        if outputs:
            standardising.cut_at(self.proto, outputs)
        self.class_axes = standardising.cut_before_argmax(graph)
        if self.class_axes:
            self.notes.append(
                f"the model ends in an ArgMax at {choices(self.class_axes, 'and')}; the spec gives "
                f"the scores, and its `task` picks the class"
            )
        if unused := standardising.drop_unused(graph):
            self.notes.append(f"inputs that nothing reads are left out: {choices(unused, 'and')}")
        standardising.unname_axes(graph)
        if standardising.widen_to_float32(graph, self.folder):
            self.notes.append("the model's 16-bit numbers are float32 in the spec")
        standardising.spell_out_erfc(graph)

    def _operators(self) -> list[Operator]:
        """Also sorts the tensors into `data`, `sized` and constant."""
        on_data = []
        for node in self.proto.graph.node:
            # CastLike takes only a type from its second input.
            read = (
                node.input[:1] if node.op_type == "CastLike" else standardising.tensors_read(node)
            )
            inputs = set(read)
            reads_data = not self.data.isdisjoint(inputs)
            if node.op_type.startswith(_NEVER_CONSTANT) or (
                reads_data and node.op_type not in _READS_ONLY_SHAPE
            ):
                self.data.update(filter(None, node.output))
                on_data.append(node)
                continue
            if reads_data or not self.sized.isdisjoint(inputs):
                self.sized.update(node.output)
            if node.op_type in _KEEPS_VALUES and node.input[0] in self.parameters:
                self.parameters[node.output[0]] = self.parameters[node.input[0]]
            elif node.op_type not in _READS_ONLY_SHAPE and any(
                name in self.parameters or name in self.reparametrised for name in inputs
            ):
                self.reparametrised.update(node.output)
        paths = module_paths(self.proto.producer_name, on_data, self.parameters)
        return [
            Operator(
                node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}",
                node.name,
                list(node.input),
                list(node.output),
                {each.name: _value(each) for each in node.attribute},
                path,
                node,
            )
            for node, path in zip(on_data, paths, strict=True)
        ]


def _value(attribute: onnx.AttributeProto) -> Any:
    if not attribute.type or attribute.ref_attr_name:
        return None
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
