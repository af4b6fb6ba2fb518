"""Running the model at a few input sizes, to learn every shape and every constant.

What is the same at all of them is fixed. What differs must be explained by a layer that follows
the input's size in the same way.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import listing, quoted, shape_text
from convspec.importer.source import Source
from convspec.language.fields import BadValueError
from convspec.language.models import InputAxis, input_shape
from convspec.runtime.engine import Engine
from convspec.runtime.metadata import signature_in
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory

Shape = tuple[int, ...]
Axes = tuple[InputAxis, ...]
USUAL_SIZE = 224
#: Added to the dynamic axes in turn: odd and even at each stride, and then a multiple of any.
_GROWTHS = ((1, 3, 1), (6, 13, 7), (32, 64, 32))
_SHAPES_IN_AN_OUTPUT = 64
_DTYPES = {
    onnx.TensorProto.FLOAT: "float32",
    onnx.TensorProto.INT32: "int32",
    onnx.TensorProto.INT64: "int64",
}


class Port(NamedTuple):
    """An input, with its axes in the model's order and without the batch. A dynamic axis has a
    name, which equal axes share."""

    axes: Axes
    dtype: str

    @property
    def is_tokens(self) -> bool:
        return self.dtype != "float32"


class Probe(NamedTuple):
    """The shape of each data tensor, and the value of each derived one, at one input size."""

    shapes: dict[str, Shape]
    values: dict[str, Array]


class Survey(NamedTuple):
    """The first probe is at the declared size."""

    ports: dict[str, Port]
    probes: list[Probe]
    labels: Sequence[str]
    notes: list[str]


def survey(source: Source, given: Mapping[str, Any]) -> Survey:
    """`given` maps an input's name, or the empty name for the first, to a shape."""
    tensors = [each.name for each in source.inputs]
    tensors += [name for operator in source.operators for name in operator.outputs if name]
    # onnxruntime starts from the last output, so in this order it can let each tensor go early.
    tensors.reverse()
    nodes, groups = _shape_nodes(tensors)
    engine = source.engine([*groups, *source.derived], nodes)
    signature, notes = signature_in(engine.session), list[str]()
    ports = _ports(source, signature, given, notes)

    def probe(sizes: Mapping[str, int], batch: int, wanted: Sequence[str]) -> Probe:
        results = _run(engine, ports, sizes, signature.batch or batch)
        sizes_in_turn = (size for group in groups for size in results[group].tolist())
        shapes = {name: tuple(takewhile(lambda size: size >= 0, sizes_in_turn)) for name in tensors}
        return Probe(shapes, {name: results[name] for name in wanted})

    declared = {axis.name: axis.size for port in ports.values() for axis in port.axes if axis.name}
    try:
        probes = [probe(declared, 2, source.derived)]
    except SpecError as problem:
        if problem.diagnostics[0].code != "bad-data":
            raise
        shapes = listing(shape_text(axis.size for axis in port.axes) for port in ports.values())
        help = "give a size at which it works, with `--input`" if declared else None
        message, notes = f"{source.path} does not run at {shapes}", [*problem.diagnostics[0].notes]
        raise error("bad-model", message, help, notes=notes) from None
    for sizes in _other_sizes(declared, signature):
        try:
            other = probe(sizes, 1, [name for name in source.derived if name in source.sized])
        except SpecError:
            continue
        if all(len(shape) == len(probes[0].shapes[name]) for name, shape in other.shapes.items()):
            probes.append(other)
    if declared and len(probes) == 1:
        notes = ["the model ran at no other size that was tried, so the spec's input is fixed"]
        ports = {name: port._replace(axes=_fixed(port.axes)) for name, port in ports.items()}
    return Survey(ports, probes, signature.labels, notes)


def _shape_nodes(tensors: Sequence[str]) -> tuple[list[onnx.NodeProto], list[str]]:
    """Nodes that give these tensors' shapes, each ended by -1, and the outputs that hold them.
    onnxruntime takes quadratic time both with an output for each and with one for all."""
    end = helper.make_tensor("(end)", onnx.TensorProto.INT64, [1], [-1])
    nodes, outputs = [helper.make_node("Constant", [], [end.name], value=end)], []
    for start in range(0, len(tensors), _SHAPES_IN_AN_OUTPUT):
        group = tensors[start : start + _SHAPES_IN_AN_OUTPUT]
        nodes += [helper.make_node("Shape", [name], [f"{name} (shape)"]) for name in group]
        parts = [part for name in group for part in (f"{name} (shape)", end.name)]
        outputs.append(f"(shapes {start})")
        nodes.append(helper.make_node("Concat", parts, outputs[-1:], axis=0))
    return nodes, outputs


def _run(
    engine: Engine, ports: Mapping[str, Port], sizes: Mapping[str, int], batch: int
) -> dict[str, Array]:
    shapes = {
        name: (batch, *(sizes.get(axis.name or "", axis.size) for axis in port.axes))
        for name, port in ports.items()
    }
    need_memory(64 * sum(map(prod, shapes.values())), "running the model at this size")
    return engine({name: np.zeros(shapes[name], port.dtype) for name, port in ports.items()})


def _other_sizes(declared: Mapping[str, int], signature: Signature) -> list[dict[str, int]]:
    found: list[dict[str, int]] = []
    for growth in _GROWTHS if declared else ():
        sizes = {name: size + growth[i % 3] for i, (name, size) in enumerate(declared.items())}
        for name, valid in signature.sizes.items():
            if name in sizes and not valid.has(sizes[name]):
                sizes[name] = max(valid.nearest(sizes[name]), default=declared[name])
        if sizes != declared and sizes not in found:
            found.append(sizes)
    return found


def _ports(
    source: Source, signature: Signature, given: Mapping[str, Any], notes: list[str]
) -> dict[str, Port]:
    for name in given.keys() - {"", *signature.inputs}:
        help = f"its inputs are {listing(map(quoted, signature.inputs))}"
        raise error("unknown-name", f"the model has no input {quoted(name)}", help)
    ports = {}
    chosen: dict[str, InputAxis] = {}
    for index, each in enumerate(source.inputs):
        name, dtype = each.name, _DTYPES.get(each.type.tensor_type.elem_type)
        shape = signature.inputs[name].shape
        if not dtype or not 1 <= len(shape) <= 4 - (dtype != "float32"):
            message = (
                f"the input {quoted(name)} is {signature.inputs[name].dtype} and has "
                f"{len(shape) + 1} axes"
            )
            help = "a spec takes float32 or tokens: a batch, channels and up to 3 spatial axes"
            raise error("unsupported-operator", message, help)
        if written := given.get(name) or (index == 0 and given.get("")):
            ports[name] = Port(_given_axes(name, shape, written), dtype)
            chosen |= {str(size): axis for size, axis in zip(shape, ports[name].axes, strict=True)}
            continue
        dynamic = [size for size in shape if isinstance(size, str) and size not in chosen]
        if dtype == "float32" and {shape[0], shape[-1]} <= {*dynamic}:
            message = f"the model does not say how many channels {quoted(name)} has"
            raise error("bad-model", message, "give its shape, as in `--input 3x224x224`")
        ports[name] = Port(
            tuple(
                InputAxis(size)
                if isinstance(size, int)
                else chosen.get(size) or InputAxis(signature.declared.get(size, USUAL_SIZE), size)
                for size in shape
            ),
            dtype,
        )
        if not set(dynamic) <= signature.declared.keys():
            notes.append(
                f"{quoted(name)} has dynamic axes, which the spec reports on at {USUAL_SIZE}; "
                f"`--input` chooses another size"
            )
    return _named(ports, keep=bool(given) or bool(signature.declared))


def _given_axes(name: str, shape: tuple[int | str, ...], written: Any) -> Axes:
    """A shape is written channels first, as in a spec, whichever the model is."""
    try:
        axes = input_shape(written)
    except BadValueError as problem:
        message = f"{quoted(written)} is not an input's shape"
        help = "write it with no batch axis, as in `3x224x224` or `3xH=224xW=224`"
        raise error("bad-value", message, help, notes=[f"it {problem.args[0]}"]) from None
    for order in (axes, (*axes[1:], axes[0])):
        if len(order) == len(shape) and all(
            isinstance(size, str) or axis == InputAxis(size)
            for axis, size in zip(order, shape, strict=True)
        ):
            return order
    message = f"the model takes {shape_text(shape)} as {quoted(name)}, not {shape_text(axes)}"
    raise error("bad-input-size", message, "only an axis that the model leaves open can be chosen")


def _named(ports: dict[str, Port], keep: bool) -> dict[str, Port]:
    """Exporters call their axes `s53` or `unk__7`; a spec calls them H and W."""
    names: dict[str, str] = {}
    for port in ports.values():
        dynamic = [axis.name for axis in port.axes if axis.name]
        usual = "L" if len(port.axes) <= 2 - port.is_tokens else "DHW"[-len(dynamic) :]
        for index, name in enumerate(dynamic):
            chosen = (
                name if keep and re.fullmatch(r"[^\W\d]\w*", name) else usual[index % len(usual)]
            )
            names.setdefault(name, f"{chosen}{len(names)}" if chosen in names.values() else chosen)
    return {
        name: port._replace(
            axes=tuple(axis._replace(name=names.get(axis.name or "")) for axis in port.axes)
        )
        for name, port in ports.items()
    }


def _fixed(axes: Axes) -> Axes:
    return tuple(InputAxis(axis.size) for axis in axes)
