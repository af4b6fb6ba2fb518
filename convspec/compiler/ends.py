"""`--pipeline`: a model that takes an image's pixels, and gives the answer."""

from typing import Any

import onnx

from convspec.arithmetic.sizeset import SizeSet
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.model import Model, assemble, tensor_info
from convspec.data.image_nodes import image_nodes
from convspec.data.images import image_options
from convspec.data.port import Port
from convspec.diagnostics import error
from convspec.diagnostics.wording import choices, shape_text
from convspec.language.media import Fit, ImageOptions
from convspec.runtime.metadata import PIPELINE_NODE_PREFIX
from convspec.runtime.samples import axes_for
from convspec.runtime.signature import Signature
from convspec.tasks.base import Fitting, Task

#: The first with antialiased resizing.
_LOWEST_OPSET = 18
_AXES = ("height", "width")
_IMAGE = Port(
    (*_AXES, 3),
    "uint8",
    image=ImageOptions.model_construct(fit="pad", range=255),
    channels_last=True,
)


def check_pipeline(signature: Signature, opset: int) -> None:
    """Quick, so that a model that can have no pipeline is refused before it is built."""
    port = signature.first_input
    if len(signature.inputs) > 1 or len(port.shape) != 3 or port.channels not in (1, 3):
        is_one = len(signature.inputs) == 1
        takes = shape_text(port.shape) if is_one else choices(signature.inputs, "and")
        message = f"a pipeline feeds one colour or grey image, and this network takes {takes}"
        raise error("conflicting-options", message, "leave `--pipeline` out")
    if opset < _LOWEST_OPSET:
        message = f"a pipeline needs opset {_LOWEST_OPSET} or later, to resize as `run` does"
        raise error("conflicting-options", message, "leave `--opset` out")
    if signature.batch != 1:
        raise error("conflicting-options", "a pipeline takes one image", "leave `--batch` out")
    image_options(port)
    fit = signature.fit_of(port)
    if fit in ("pad", "tile") and any(isinstance(axis, int) for axis in port.spatial):
        message = f"with `fit: {fit}` and a fixed size, a pipeline could not take every image"
        help = "make the input's axes dynamic, or give `--fit stretch` or `--fit letterbox`"
        raise error("conflicting-options", message, help)
    for name, task in signature.outputs.items():
        if task.basis == "shape" and task.kind == "image":
            message = (
                f"`{name}` may be a picture or a mask's scores, and a pipeline must know which"
            )
            raise error("bad-task", message, "state its `task`, as `image`, `mask` or `values`")


def with_both_ends(network: Model, signature: Signature, opset: int) -> tuple[Model, Signature]:
    """For a signature that `check_pipeline` has passed. The network's own nodes stay as they are,
    between the new ones."""
    signature = signature.untiled()
    port, graph = signature.first_input, network.proto.graph
    fit = signature.fit_of(port)
    is_only = len(signature.outputs) == 1
    names = {
        name: task.tail_name if is_only else f"{name}.{task.tail_name}"
        for name, task in signature.outputs.items()
    }
    used = {name for node in graph.node for name in (*node.input, *node.output)}
    emit = Emitter(opset, reserved=[*used, *network.constants, "image", *names.values()])
    emit.layer = "pipeline"
    fed, placements = image_nodes(
        emit, "image", port, fit, axes_for(port, signature, fit), signature.sizes
    )
    head = len(emit.nodes)
    # The network's tensors that must take another name.
    inner = {name: emit.new_name(f"network/{name}") for name in used & {"image", *names.values()}}
    inner[graph.input[0].name] = fed

    fitting = Fitting(None, placements, fit, is_bgr=image_options(port).order == "bgr")
    final, described, tasks = {}, [], {}
    for name, task in signature.outputs.items():
        tensor, dtype, shape = task.tail(emit, inner.get(name, name), fitting)
        final[tensor] = names[name]
        described.append(tensor_info(names[name], [size or None for size in shape], dtype))
        tasks[names[name]] = task.after_tail()

    model = assemble(emit, [tensor_info("image", _IMAGE.shape, "uint8")], described, final)
    _splice(model.proto, head, network.proto, inner)
    constants = {inner.get(name, name): each for name, each in network.constants.items()}
    return Model(model.proto, constants | model.constants), _signature(signature, tasks, fit)


def _signature(network: Signature, tasks: dict[str, Task[Any]], fit: Fit) -> Signature:
    """The pipeline's own."""
    declared = network.at_declared_size(network.first_input.spatial)
    return Signature(
        {"image": _IMAGE},
        tasks,
        batch=1,
        sizes=dict.fromkeys(_AXES, SizeSet.between(1)),
        declared=dict(zip(_AXES, declared, strict=True)),
        # Once an image is resized, only its float copies grow with it.
        bytes_per_input_value=network.bytes_per_input_value if fit == "pad" else 8,
        pipeline=True,
    )


def _splice(
    ends: onnx.ModelProto, at: int, network: onnx.ModelProto, renamed: dict[str, str]
) -> None:
    nodes = list(ends.graph.node)
    for node in (graph := network.graph).node:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
    for node in nodes:
        # A layer may have any name, and two nodes may not share one.
        node.name = PIPELINE_NODE_PREFIX + node.output[0]
    ends.graph.CopyFrom(
        onnx.GraphProto(
            name=graph.name,
            node=[*nodes[:at], *graph.node, *nodes[at:]],
            input=ends.graph.input,
            output=ends.graph.output,
            value_info=[each for each in graph.value_info if each.name not in renamed],
        )
    )
    ends.doc_string, ends.ir_version = network.doc_string, network.ir_version
