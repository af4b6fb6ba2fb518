"""Reading an ONNX file, and naming the cause when it is not one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from convspec.diagnostics import error
from convspec.support import file_kinds, formats
from convspec.support.capacity import need_memory

_EXPORT_FIRST = "export the model to ONNX, or give a PyTorch module to `convspec.import_torch`"


def read_onnx(path: Path) -> onnx.ModelProto:
    """External data is left in its files."""
    if not os.path.isfile(path):
        raise error("bad-model", f"there is no model file {path}")
    need_memory(5 * path.stat().st_size, f"importing {path}")
    try:
        content = path.read_bytes()
    except OSError as problem:
        raise error("bad-model", f"cannot read {path}: {problem.strerror}") from None
    if (format := formats.format_of(content)) not in (None, "an ONNX model"):
        help = formats.help_for(format) or _EXPORT_FIRST
        raise error("bad-model", f"{path} is {format}, and not an ONNX model", help)
    try:
        proto = onnx.load_from_string(content)
    except Exception:  # protobuf's errors depend on its back end.
        if path.suffix.lower() in file_kinds.SPEC.suffixes:
            help = "if it is a spec, it needs no importing: `convspec check` reads it"
            raise error("bad-model", f"{path} is YAML, and not an ONNX model", help) from None
        message = f"{path} is not an ONNX model, or is cut short"
        raise error("bad-model", message, _EXPORT_FIRST) from None
    if not _has_sound_text(proto):
        raise error("bad-model", f"{path} is damaged: it has a name that is not UTF-8")
    if not (proto.graph.input and proto.graph.output):
        raise error("bad-model", f"{path} is not an ONNX model with inputs and outputs")
    if not opset_of(proto):
        message = f"{path} states no opset, so what its operators mean is not known"
        raise error("bad-model", message, "export it again, or add an `opset_import` to it")
    return proto


def opset_of(proto: onnx.ModelProto) -> int:
    """The version of the standard operators, or 0."""
    standard = (each.version for each in proto.opset_import if each.domain in ("", "ai.onnx"))
    return int(max(standard, default=0))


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
