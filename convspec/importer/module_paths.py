"""The module that each node came from, as far as its exporter recorded it."""

import re
from collections.abc import Mapping, Sequence

import onnx

from convspec.support import limits

ModulePath = tuple[str, ...]

_DEEPEST = limits.LAYER_NESTING // 2
#: Scopes that TensorFlow opens inside a Keras layer.
_INSIDE_A_LAYER = re.compile(
    r"(batchnorm|moments|convolution|conv_transpose|depthwise|BiasAdd|Cast|Gelu|Repeat|resize)"
    r"(_\d+)?"
)


def module_paths(
    producer: str, nodes: Sequence[onnx.NodeProto], parameters: Mapping[str, str]
) -> list[ModulePath]:
    """A path is empty where nothing is known. `parameters` maps tensors to the module's parameters
    that they hold."""
    read = {"convspec": _ours, "pytorch": _pytorch, "tf2onnx": _tensorflow}.get(producer, _other)
    paths = [_of_parameter(node, parameters) or read(node) for node in nodes]
    return [tuple([identifier(part) for part in path if part][:_DEEPEST]) for path in paths]


def _of_parameter(node: onnx.NodeProto, parameters: Mapping[str, str]) -> list[str]:
    for name in node.input:
        if name in parameters:
            return re.sub(r"(^|\.)(weight|bias)$", "", parameters[name]).split(".")
    return []


def identifier(text: str) -> str:
    """The text as a name that needs no quotes in a spec."""
    word = re.sub(r"[^\w-]+|^-", "_", text[: limits.NAME_LENGTH // 2])
    return f"{word}_" if word.lower() in ("", "input", "previous", "null") else word


def _ours(node: onnx.NodeProto) -> list[str]:
    return list(node.doc_string.split("."))


def _pytorch(node: onnx.NodeProto) -> list[str]:
    if node.name.startswith("/"):
        return _torchscript(node.name)
    # A convolution that took in its batch norm has the norm's scope, but keeps its own weight.
    if node.op_type in ("Conv", "ConvTranspose", "Gemm") and node.input[-1:]:
        module, _, last = node.input[:2][-1].rpartition(".")
        if last == "weight":
            return list(module.split("."))
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            scopes = re.findall(r"'([^']*)'", entry.value)
            return list(scopes[-2].split(".")) if len(scopes) > 1 else []
    return []


def _torchscript(name: str) -> list[str]:
    """`/layer1/layer1.0/conv1/Conv`: a numbered module repeats the name of the one around it."""
    path, outer = [], ""
    for scope in name.split("/")[1:-1]:
        path += scope.removeprefix(f"{outer}.").split(".")
        outer = scope
    return path


def _tensorflow(node: onnx.NodeProto) -> list[str]:
    """`model/layer/op`. A fused convolution has its batch norm's name, but its weight has not."""
    weight = node.input[1] if node.op_type == "Conv" and len(node.input) > 1 else ""
    path: list[str] = []
    for scope in (weight if "/" in weight else node.name).split("/")[1:-1]:
        if _INSIDE_A_LAYER.fullmatch(scope) or (path and scope == "separable_conv2d"):
            break
        path.append(scope)
    return path


def _other(node: onnx.NodeProto) -> list[str]:
    if node.name.startswith("/"):
        return _torchscript(node.name)
    automatic = re.fullmatch(rf"(node_)?({re.escape(node.op_type)})?[_\d]*", node.name)
    return [] if automatic else [node.name]
