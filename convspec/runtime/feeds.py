"""Checking arrays against a model's inputs, so that none is misread in silence."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from convspec.arithmetic.rule import describe
from convspec.data.port import Port
from convspec.diagnostics import error
from convspec.diagnostics.wording import choices, listing, quoted, shape_text
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array
from convspec.weights.reading import to_numpy


def batched(signature: Signature, given: Mapping[str, Any]) -> tuple[dict[str, Array], bool]:
    """The arrays, checked and with a batch axis, and whether they came without one."""
    if given.keys() != signature.inputs.keys():
        message = (
            f"the model takes {choices(signature.inputs, 'and')}, and was given "
            f"{choices(given, 'and') or 'nothing'}"
        )
        raise error("bad-data", message)
    arrays, lone = {}, True
    axes: dict[str, int] = {}
    for name, port in signature.inputs.items():
        array = _as_array(name, given[name], port)
        lone &= array.ndim == len(port.shape)
        arrays[name] = array[None] if array.ndim == len(port.shape) else array
        _check_shape(name, arrays[name].shape, array.shape, port)
        for axis, size in zip(("the batch", *port.shape), arrays[name].shape, strict=True):
            if isinstance(axis, str) and axes.setdefault(axis, size) != size:
                message = f"{axis} must have one size, and is both {axes[axis]} and {size}"
                raise error("bad-data", message)
    _check_sizes(signature, axes)
    return arrays, lone


def of_any_size(signature: Signature) -> Signature:
    """For arrays that will be run in tiles."""
    inputs = {}
    for name, port in signature.inputs.items():
        spatial = tuple(f"spatial axis {axis + 1}" for axis in range(len(port.spatial)))
        channels = () if port.vocabulary or not port.shape else (port.channels,)
        inputs[name] = port._replace(
            shape=spatial + channels if port.channels_last else channels + spatial
        )
    return signature._replace(inputs=inputs, sizes={})


def converted(
    signature: Signature, arrays: Mapping[str, Array], float_dtype: str = "float32"
) -> dict[str, Array]:
    """One batch in the model's types. `float_dtype` stands in for float32."""
    feeds = {}
    for name, port in signature.inputs.items():
        array = arrays[name]
        if port.dtype.startswith(("int", "uint")):
            array = np.rint(array) if array.dtype.kind == "f" else array
            _check_bounds(name, array, port)
        dtype = float_dtype if port.dtype == "float32" else port.dtype
        feeds[name] = np.ascontiguousarray(port.normalised(array), dtype)
        if signature.pipeline:
            feeds[name] = feeds[name][0]
    return feeds


def _check_bounds(name: str, array: Array, port: Port) -> None:
    """A whole number that its type cannot hold would wrap round."""
    if array.dtype == port.dtype and not port.vocabulary:
        return
    limits = np.iinfo(port.dtype)
    low, high = (0, port.vocabulary - 1) if port.vocabulary else (limits.min, limits.max)
    for value in (int(array.min()), int(array.max())):
        if not low <= value <= high:
            what = f"the token {value}" if port.vocabulary else value
            raise error("bad-data", f"{quoted(name)} holds {what}, outside {low} to {high}")


def _as_array(name: str, value: Any, port: Port) -> Array:
    try:
        array = np.asarray(to_numpy(value))
    except ValueError:
        raise error("bad-data", f"{quoted(name)} has rows of different lengths") from None
    if port.dtype.startswith("float") and array.dtype in (np.uint8, np.uint16):
        help = (
            f"divide by {np.iinfo(array.dtype).max} for 0 to 1, or convert with "
            f"`.astype('float32')` to keep the values"
        )
        raise error("bad-data", f"{quoted(name)} is {array.dtype}, so its scale is unclear", help)
    if array.dtype.kind not in ("fiub" if port.dtype.startswith("float") else "iub"):
        message = f"{quoted(name)} is {array.dtype}, but the model takes {port.dtype}"
        raise error("bad-data", message)
    return array


def _check_shape(name: str, shape: tuple[int, ...], written: tuple[int, ...], port: Port) -> None:
    if 0 in shape:
        raise error("bad-data", f"{quoted(name)} is empty: it is {shape_text(written)}")
    if not port.fits(shape[1:]):
        help = None
        if len(shape) > 2 and port.fits((shape[-1], *shape[1:-1])):
            axis = len(written) - len(port.shape)
            help = f"it looks channels-last: use `np.moveaxis(x, -1, {axis})`"
        elif port.shape[:1] == (1,) and (port.fits((1, *written)) or port.fits((1, *written[1:]))):
            help = "it needs a channel axis of size 1"
        message = (
            f"{quoted(name)} is {shape_text(written)}, but the model takes "
            f"{shape_text(port.shape)}, with or without a batch axis"
        )
        raise error("bad-data", message, help)


def _check_sizes(signature: Signature, axes: Mapping[str, int]) -> None:
    wrong = {
        name: valid
        for name, valid in signature.sizes.items()
        if name in axes and not valid.has(axes[name])
    }
    if wrong:
        sizes = listing(f"{name}={axes[name]}" for name in wrong)
        message = f"the network does not work at {sizes}"
        nearest = (
            f"{listing(valid.nearest(axes[name]), 'or')} for {name}"
            for name, valid in wrong.items()
        )
        notes = [f"valid sizes of {name}: {describe(valid)}" for name, valid in wrong.items()]
        raise error("bad-input-size", message, f"use {', and '.join(nearest)}", notes=notes)
