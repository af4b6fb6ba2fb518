"""Running the model at a few input sizes, to learn every shape and every constant.

What is the same at all of them is fixed. What differs must be explained by a layer that follows
the input's size in the same way.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import count, listing, quoted, shape_text
from convspec.importer import thresholds
from convspec.importer.axis_layout import ArrayShape
from convspec.importer.model import OnnxModel
from convspec.language.fields import BadValueError
from convspec.language.models import InputAxis, input_shape
from convspec.runtime.engine import Engine
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory

Axes = tuple[InputAxis, ...]
USUAL_SIZE = 224
#: What is added to the first, second and third dynamic axis for each further probe. The first two
#: leave odd and even sizes at each stride. The last suits a model that needs multiples of 32.
_GROWTHS = ((1, 3, 1), (6, 13, 7), (32, 64, 32))
_SHAPES_IN_AN_OUTPUT = 64
_DTYPES: dict[int, str] = {
    onnx.TensorProto.FLOAT: "float32",
    onnx.TensorProto.UINT8: "uint8",
    onnx.TensorProto.INT32: "int32",
    onnx.TensorProto.INT64: "int64",
}


class ModelInput(NamedTuple):
    """An input, with its axes in the model's order and without the batch. A dynamic axis has a
    name, which equal axes share."""

    axes: Axes
    dtype: str

    @property
    def is_tokens(self) -> bool:
        return self.dtype in ("int32", "int64")


class Probe(NamedTuple):
    """The shape of each data tensor, and the value of each derived one, at one input size."""

    shapes: dict[str, ArrayShape]
    values: dict[str, Array]


class Survey(NamedTuple):
    """The first probe is at the declared size. `past_the_probes` are the tensors that are computed
    from a size in a way that the probes do not show."""

    inputs: dict[str, ModelInput]
    probes: list[Probe]
    past_the_probes: set[str]
    notes: list[str]


def survey(model: OnnxModel, signature: Signature, given: Mapping[str, Any]) -> Survey:
    """`given` maps an input's name, or the empty name for the first, to a shape. A dynamic batch is
    probed at 2 and at 1."""
    tensors = [each.name for each in model.inputs]
    tensors += [name for operator in model.operators for name in operator.outputs if name]
    # onnxruntime starts from the last output, so in this order it can let each tensor go early.
    tensors.reverse()
    nodes, groups = _shape_nodes(tensors)
    compared = thresholds.compared_tensors(model)
    engine = model.engine([*groups, *model.derived, *compared], nodes)
    notes: list[str] = []
    inputs = _inputs(model, signature, given, notes)
    sized = [name for name in model.derived if name in model.sized]

    def probe(sizes: Mapping[str, int], batch: int, wanted: Sequence[str]) -> Probe:
        results = _run(engine, inputs, sizes, signature.batch or batch)
        sizes_in_turn = (size for group in groups for size in results[group].tolist())
        shapes = {name: tuple(takewhile(lambda size: size >= 0, sizes_in_turn)) for name in tensors}
        return Probe(shapes, {name: results[name] for name in (*wanted, *compared)})

    def probe_again(sizes: Mapping[str, int]) -> None:
        with suppress(SpecError):
            other = probe(sizes, 1, sized)
            if all(len(other.shapes[name]) == len(probes[0].shapes[name]) for name in tensors):
                probes.append(other)

    declared = {axis.name: axis.size for each in inputs.values() for axis in each.axes if axis.name}
    try:
        probes = [probe(declared, 2, model.derived)]
    except SpecError as problem:
        if problem.diagnostics[0].code != "bad-data":
            raise
        shapes = listing(shape_text(axis.size for axis in each.axes) for each in inputs.values())
        help = "give a size at which it works, with `--input`" if declared else None
        message, notes = f"{model.name} does not run at {shapes}", [*problem.diagnostics[0].notes]
        raise error("bad-model", message, help, notes=notes) from None
    for sizes in _other_sizes(declared, signature):
        probe_again(sizes)
    if declared and len(probes) == 1:
        probe_again({name: size * (2 + i % 2) for i, (name, size) in enumerate(declared.items())})
    if declared and len(probes) == 1:
        notes = ["the model ran at no other size that was tried, so the spec's input is fixed"]
        inputs = {name: each._replace(axes=_fixed(each.axes)) for name, each in inputs.items()}
    unseen = thresholds.past_the_probes(model, [each.values for each in probes])
    return Survey(inputs, probes, unseen, notes)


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
    engine: Engine, inputs: Mapping[str, ModelInput], sizes: Mapping[str, int], batch: int
) -> dict[str, Array]:
    shapes = {
        name: (batch, *(sizes.get(axis.name or "", axis.size) for axis in each.axes))
        for name, each in inputs.items()
    }
    need_memory(64 * sum(map(prod, shapes.values())), "running the model at this size")
    return engine({name: np.zeros(shapes[name], each.dtype) for name, each in inputs.items()})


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


def _inputs(
    model: OnnxModel, signature: Signature, given: Mapping[str, Any], notes: list[str]
) -> dict[str, ModelInput]:
    names = [each.name for each in model.inputs]
    for name in given.keys() - {"", *names}:
        help = f"its inputs are {listing(map(quoted, names))}"
        raise error("unknown-name", f"the model has no input {quoted(name)}", help)
    inputs = {}
    chosen: dict[str, InputAxis] = {}
    for index, each in enumerate(model.inputs):
        name, (dtype, shape) = each.name, _type_and_shape(each)
        if written := given.get(name) or (index == 0 and given.get("")):
            inputs[name] = ModelInput(_given_axes(name, shape, written), dtype)
            chosen |= {str(size): axis for size, axis in zip(shape, inputs[name].axes, strict=True)}
            continue
        dynamic = [size for size in shape if isinstance(size, str) and size not in chosen]
        axes = (
            InputAxis(size)
            if isinstance(size, int)
            else chosen.get(size) or InputAxis(signature.declared.get(size, USUAL_SIZE), size)
            for size in shape
        )
        inputs[name] = ModelInput(tuple(axes), dtype)
        if not inputs[name].is_tokens and {shape[0], shape[-1]} <= {*dynamic}:
            message = f"the model does not say how many channels {quoted(name)} has"
            raise error("bad-model", message, "give its shape, as in `--input 3x224x224`")
        if not set(dynamic) <= signature.declared.keys():
            notes.append(
                f"{quoted(name)} has dynamic axes, which the spec reports on at {USUAL_SIZE}; "
                f"`--input` chooses another size"
            )
    return _named(inputs, keep=bool(given) or bool(signature.declared))


def _type_and_shape(given: onnx.ValueInfoProto) -> tuple[str, tuple[int | str, ...]]:
    """The shape has no batch axis, and a name for each dynamic one."""
    tensor = given.type.tensor_type
    dtype = _DTYPES.get(tensor.elem_type)
    shape = tuple(
        size.dim_value or size.dim_param or f"axis {axis} of {given.name}"
        for axis, size in enumerate(tensor.shape.dim[1:], 1)
    )
    if not dtype or not 1 <= len(shape) <= (3 if dtype.startswith("int") else 4):
        stored = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
        axes = count(len(tensor.shape.dim), "axis", "axes")
        message = f"the input {quoted(given.name)} is {dtype or stored} and has {axes}"
        help = "a spec takes floats, bytes or tokens: a batch, channels and up to 3 spatial axes"
        raise error("unsupported-operator", message, help)
    return dtype, shape


def written_axes(written: Any) -> Axes:
    try:
        return input_shape(list(written) if isinstance(written, tuple) else written)
    except BadValueError as problem:
        message = f"{quoted(written)} is not an input's shape"
        help = "write it with no batch axis, as in `3x224x224` or `3xH=224xW=224`"
        raise error("bad-value", message, help, notes=[f"it {problem.args[0]}"]) from None


def _given_axes(name: str, shape: tuple[int | str, ...], written: Any) -> Axes:
    """A shape is written channels first, as in a spec, whichever the model is."""
    axes = written_axes(written)
    for order in (axes, (*axes[1:], axes[0])):
        if len(order) == len(shape) and all(
            isinstance(size, str) or axis == InputAxis(size)
            for axis, size in zip(order, shape, strict=True)
        ):
            return order
    message = f"the model takes {shape_text(shape)} as {quoted(name)}, not {shape_text(axes)}"
    raise error("bad-input-size", message, "only an axis that the model leaves open can be chosen")


def _named(inputs: dict[str, ModelInput], keep: bool) -> dict[str, ModelInput]:
    """Exporters call their axes `s53` or `unk__7`; a spec calls them H and W."""
    names: dict[str, str] = {}
    for each in inputs.values():
        dynamic = [axis.name for axis in each.axes if axis.name]
        usual = "L" if len(each.axes) <= (1 if each.is_tokens else 2) else "DHW"[-len(dynamic) :]
        for index, name in enumerate(dynamic):
            chosen = (
                name if keep and re.fullmatch(r"[^\W\d]\w*", name) else usual[index % len(usual)]
            )
            names.setdefault(name, f"{chosen}{len(names)}" if chosen in names.values() else chosen)
    return {
        name: each._replace(
            axes=tuple(axis._replace(name=names.get(axis.name or "")) for axis in each.axes)
        )
        for name, each in inputs.items()
    }


def _fixed(axes: Axes) -> Axes:
    return tuple(InputAxis(axis.size) for axis in axes)
