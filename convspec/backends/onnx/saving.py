"""Writing a model, straight from its arrays."""

import glob
import os
import zlib
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnx import helper

from convspec.backends.onnx.model import Model
from convspec.support.arrays import Array
from convspec.support.files import whole_or_nothing, write_large

#: A protobuf holds under 2 GiB.
LARGEST_FILE = 2**31 - 1
_SMALLEST_EXTERNAL = 1024
_PAGE = 4096
Pieces = list[bytes | memoryview]


def pieces(model: Model, external: dict[str, dict[str, object]] | None = None) -> Pieces:
    """The model's bytes, in parts. Protobuf would copy every weight three times on its way to the
    file, so the three fields that lead to a weight's bytes are framed here."""
    graph: Pieces = [model.proto.graph.SerializeToString(deterministic=True)]
    for name, array in model.constants.items():
        tensor = onnx.TensorProto(
            name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype)
        )
        data = _field(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, [_bytes(array)])
        if external and name in external:
            tensor.data_location, data = onnx.TensorProto.EXTERNAL, []
            for key, value in external[name].items():
                tensor.external_data.add(key=key, value=str(value))
        graph += _field(
            onnx.GraphProto.INITIALIZER_FIELD_NUMBER, [tensor.SerializeToString(), *data]
        )
    header = onnx.ModelProto()
    header.CopyFrom(model.proto)
    header.ClearField("graph")
    return [
        header.SerializeToString(deterministic=True),
        *_field(onnx.ModelProto.GRAPH_FIELD_NUMBER, graph),
    ]


def fits_one_file(parts: Pieces) -> bool:
    return sum(map(len, parts)) <= LARGEST_FILE


def save(model: Model, path: Path) -> list[Path]:
    """Returns the files written. External data is named by its checksum and written first, so the
    model at `path` has its own weights at every moment."""
    parts, written = pieces(model), [path]
    earlier = set(path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 8}.data"))
    # Data that the model at `path` does not name may belong to one that was renamed.
    replaced = _named_by(path, earlier)
    try:
        with whole_or_nothing(path) as file:
            if not fits_one_file(parts):
                data_path, places = _save_data(model, path)
                parts = pieces(model, places)
                written.append(data_path)
            write_large(file, parts)
    except BaseException:
        for each in set(written[1:]) - earlier:
            each.unlink()
        raise
    for each in replaced - set(written):
        each.unlink()
    return written


def _save_data(model: Model, path: Path) -> tuple[Path, dict[str, dict[str, object]]]:
    large = {
        name: _bytes(array)
        for name, array in model.constants.items()
        if array.nbytes >= _SMALLEST_EXTERNAL
    }
    data_path = path.with_name(f"{path.name}.{_checksum(large.values()):08x}.data")
    places: dict[str, dict[str, object]] = {}
    with whole_or_nothing(data_path) as file:
        for name, data in large.items():
            file.write(bytes(-file.tell() % _PAGE))
            places[name] = {"location": data_path.name, "offset": file.tell(), "length": len(data)}
            file.write(data)
    return data_path, places


def _checksum(parts: Iterable[memoryview]) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum


def _bytes(array: Array) -> memoryview:
    return array.reshape(-1).view("u1").data


def _field(number: int, parts: Pieces) -> Pieces:
    """A length-delimited protobuf field: its tag, its length in base 128, and its bytes."""
    prefix, length = [number << 3 | 2], sum(map(len, parts))
    while length > 127:
        length, digit = divmod(length, 128)
        prefix.append(digit | 128)
    return [bytes([*prefix, length]), *parts]


def _named_by(model: Path, files: set[Path]) -> set[Path]:
    content = model.read_bytes() if files and model.is_file() else b""
    return {each for each in files if os.fsencode(each.name) in content}
