"""From what a user gives to samples that are fitted to a model, one at a time."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from convspec.data import audio
from convspec.data.canvas import Canvas, Region
from convspec.data.decoding import decode
from convspec.data.files import ARRAY_SUFFIXES, files_in, read_arrays
from convspec.data.fitting import NO_SIZE, Placement, place
from convspec.data.images import image_canvas, image_options
from convspec.data.port import Port
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices, shape_text
from convspec.language.media import Fit
from convspec.runtime import feeds
from convspec.runtime.results import Result
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory
from convspec.tasks.base import Frame
from convspec.weights.reading import to_numpy

#: A path, a Pillow image or an array for each input, or else one .npz file or mapping for all.
Given: TypeAlias = tuple[Any, ...]


class Sample(NamedTuple):
    """`index_in_file` is None unless an array holds several. `note` says how it was fitted."""

    canvases: dict[str, Canvas]
    frame: Frame = Frame()
    index_in_file: int | None = None
    is_tiled: bool = False
    note: str | None = None


def list_given(
    data: Iterable[Any], signature: Signature, note: Callable[[str], None]
) -> list[Given]:
    """With folders opened. For several inputs, each sample is a tuple, a mapping or a .npz file,
    unless there is just one item for each input."""
    items: list[Any] = []
    for each in data:
        items += files_in(Path(each), note) if isinstance(each, str | os.PathLike) else [each]
    inputs = signature.inputs
    if len(inputs) == 1 or all(_has_all_inputs(each) for each in items):
        return [_as_given(each, signature) for each in items]
    if len(items) != len(inputs):
        help = "give a .npz file with an array for each, or one file for each in that order"
        raise error("bad-data", f"the model takes {choices(inputs, 'and')}", help)
    return [tuple(items)]


def flattened(data: Iterable[Any]) -> list[Any]:
    """A Python caller's arguments, each of which may be a list."""
    arguments = [_as_item(each) for each in data]
    return [_as_item(item) for each in arguments for item in (each if _is_list(each) else [each])]


def _as_item(value: Any) -> Any:
    if value is None or isinstance(value, bytes | io.IOBase):
        help = "give a path, a Pillow image or an array; `PIL.Image.open` reads an open file"
        raise error("bad-data", f"a {type(value).__name__} is not an input", help)
    return Path(value) if isinstance(value, str | os.PathLike) else to_numpy(value)


def _is_list(value: Any) -> bool:
    is_batch = isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim == 4
    is_one = isinstance(value, str | Mapping) or hasattr(value, "shape")
    return is_batch or (isinstance(value, Iterable) and not is_one)


def items_of(arguments: tuple[Any, ...], signature: Signature) -> tuple[list[Any], bool]:
    """What `predict` or `prepare` was given, and whether that was several."""
    if len(arguments) == len(signature.inputs) > 1:
        return [arguments], False
    items = flattened(arguments)
    if len(arguments) != 1 or _is_list(arguments[0]):
        return items, True
    (item,), rank = items, len(signature.first_input.shape)
    return items, item.is_dir() if isinstance(item, Path) else getattr(item, "ndim", 0) > rank


def prepared(arguments: tuple[Any, ...], signature: Signature) -> Any:
    """An array, or one for each input by name. Several are stacked, if they have one shape."""
    items, is_many = items_of(arguments, signature)
    samples = list(inputs_of(items, signature))
    arrays: dict[str, Any] = {name: [each[name] for each in samples] for name in signature.inputs}
    for name, listed in arrays.items():
        if len(listed) == 1 and not is_many:
            arrays[name] = listed[0]
        elif len({each.shape for each in listed}) == 1:
            arrays[name] = np.stack(listed)
    return arrays if len(arrays) > 1 else next(iter(arrays.values()))


def inputs_of(
    data: Iterable[Any],
    signature: Signature,
    note: Callable[[str], None] = lambda text: None,
    regions: Callable[[Sample], Iterable[Region | None]] = lambda sample: [None],
) -> Iterator[dict[str, Array]]:
    """Each sample as the model is fed, with no batch axis, or these `regions` of it."""
    for position, given in enumerate(list_given(data, signature, note)):
        try:
            for sample in samples_of(given, signature):
                for region in regions(sample):
                    arrays = {name: each.read(region) for name, each in sample.canvases.items()}
                    yield {
                        name: np.array(port.in_layout(arrays[name]), port.dtype, order="C")
                        for name, port in signature.inputs.items()
                    }
        except SpecError as problem:
            raise SpecError(Result(given, position, {}).failed(problem).problems) from None


def _has_all_inputs(item: Any) -> bool:
    return isinstance(item, tuple | Mapping) or _suffix(item) == ".npz"


def _as_given(item: Any, signature: Signature) -> Given:
    if isinstance(item, Mapping) and item.keys() == signature.inputs.keys():
        item = tuple(item[name] for name in signature.inputs)
    items = item if isinstance(item, tuple) else (item,)
    return tuple(Path(each) if isinstance(each, str | os.PathLike) else each for each in items)


def _suffix(item: Any) -> str | None:
    return item.suffix.lower() if isinstance(item, Path) else None


def medium_of(item: Any, port: Port) -> str:
    """`image`, `audio` or `array`. In memory, uint8 is an image's pixels."""
    if (suffix := _suffix(item)) is not None:
        return (
            "array"
            if suffix in ARRAY_SUFFIXES
            else "audio"
            if suffix in audio.SUFFIXES
            else "image"
        )
    is_pixels = isinstance(item, np.ndarray) and item.dtype == np.uint8 and item.ndim in (2, 3)
    if is_pixels and port.dtype == "uint8" and port.fits(item.shape):
        return "image" if port.channels_last else "array"
    return "image" if is_pixels or isinstance(item, Image.Image) else "array"


def samples_of(given: Given, signature: Signature, tile: bool = False) -> Iterator[Sample]:
    """With `tile`, everything keeps its size, to be run in pieces."""
    media: dict[str, Sample] = {}
    arrays: dict[str, Any] = {}
    for item, (name, port) in zip(given, signature.inputs.items(), strict=False):
        if (medium := medium_of(item, port)) != "array":
            read = _image_sample if medium == "image" else _audio_sample
            media[name] = read(item, name, signature, "tile" if tile else signature.fit_of(port))
        elif not isinstance(
            found := read_arrays(item) if isinstance(item, Path) else item, Mapping
        ):
            arrays[name] = found
        elif len(found) == len(signature.inputs) == 1:
            # With one array and one input, the name does not matter.
            (arrays[name],) = found.values()
        else:
            arrays |= found
    if len(media) == len(signature.inputs) == 1:
        yield from media.values()
        return
    # Several inputs are checked together, on stand-ins for the images.
    for name, sample in media.items():
        port = signature.inputs[name]
        arrays[name] = port.in_layout(
            np.broadcast_to(np.zeros(1, port.dtype), sample.canvases[name].shape)
        )
    first = next(iter(media.values()), Sample({}))
    tile = tile or first.is_tiled
    batch, _ = feeds.batched(feeds.of_any_size(signature) if tile else signature, arrays)
    count = len(next(iter(batch.values())))
    for index in range(count):
        canvases = {
            name: media[name].canvases[name]
            if name in media
            else _array_canvas(batch[name][index], port)
            for name, port in signature.inputs.items()
        }
        yield first._replace(
            canvases=canvases, index_in_file=index if count > 1 else None, is_tiled=tile
        )


def _array_canvas(array: Any, port: Port) -> Canvas:
    return Canvas.of(np.moveaxis(array, -1, 0) if port.channels_last else array, len(port.spatial))


def _image_sample(item: Any, name: str, signature: Signature, fit: Fit) -> Sample:
    port = signature.inputs[name]
    if (
        isinstance(item, np.ndarray)
        and item.ndim == 3
        and item.shape[0] == port.channels
        and item.shape[2] > max(4, len(item))
    ):
        message = f"uint8 pixels have their channels last, and these are {shape_text(item.shape)}"
        raise error("bad-data", message, "use `np.moveaxis(x, 0, -1)`")
    options, image = image_options(port), decode(item)
    placements = placements_of(image.size, port, signature, fit)
    size, note = shape_text(each.size for each in placements), None
    if fit == "pad" and any(each.size != each.source for each in placements):
        note = f"padded from {shape_text(image.size)} to {size}"
    elif fit != "tile" and any(each.scaled != each.source or each.offset for each in placements):
        is_cut = any(each.scaled > each.size for each in placements)
        change = "resized and centre-cropped" if is_cut else "resized"
        change = {"letterbox": "letterboxed", "stretch": "stretched"}.get(fit, change)
        note = f"{change} from {shape_text(image.size)} to {size}"
    if fit not in ("pad", "tile"):
        need_memory(8 * int(port.channels) * placements[0].size * placements[1].size, "resizing it")
    frame = Frame(item, placements, options.order == "bgr", is_letterboxed=fit == "letterbox")
    return Sample(
        {name: image_canvas(image, port, fit, placements)}, frame, None, fit == "tile", note
    )


def _audio_sample(item: Path, name: str, signature: Signature, fit: Fit) -> Sample:
    port = signature.inputs[name]
    samples, (axis,), note = audio.read_audio(item, port), port.spatial, None
    length = signature.declared.get(axis) if isinstance(axis, str) else axis
    if fit == "crop" and length and samples.shape[1] > length:
        start = (samples.shape[1] - length) // 2
        note = f"cut from {samples.shape[1]:,} samples to the {length:,} in its middle"
        samples = samples[:, start : start + length]
    (where,) = placements_of(samples.shape[1:], port, signature, "tile" if fit == "tile" else "pad")
    if fit != "tile" and where.size > where.source:
        note = f"padded with silence from {where.source:,} samples to {where.size:,}"
    canvas = Canvas.of(samples, 1)._replace(size=(where.size,), padding="constant")
    frame = Frame(item, [where], rate=audio.audio_options(port).rate)
    return Sample({name: canvas}, frame, None, fit == "tile", note)


def axes_for(port: Port, signature: Signature, fit: Fit) -> list[int | str]:
    """What to fit to. A resize needs some size, so on dynamic axes it takes the declared one."""
    axes = list(port.spatial)
    if fit in ("pad", "tile") or any(isinstance(axis, int) for axis in axes):
        return axes
    if not signature.declared.keys() >= set(axes):
        help = "leave `--fit` out; or `import` the model with `--input`, which declares a size"
        raise error("bad-data", f"the model has no size for `{fit}` to resize to", help)
    return [signature.declared[str(axis)] for axis in axes]


def placements_of(
    size: tuple[int, ...], port: Port, signature: Signature, fit: Fit
) -> list[Placement]:
    if fit == "tile":
        return [Placement.whole(each) for each in size]
    fraction = port.image.crop_fraction if port.image else 1
    placements = place(fit, size, axes_for(port, signature, fit), signature.sizes, fraction)
    if any(
        each.size >= NO_SIZE or (fit == "pad" and each.source > each.size) for each in placements
    ):
        message = f"it is {shape_text(size)}, which is larger than the model takes"
        others = (
            "`crop`, `stretch`, `letterbox` or `tile`" if len(size) == 2 else "`crop` or `tile`"
        )
        raise error("bad-input-size", message, f"choose another `--fit`: {others}")
    return placements
