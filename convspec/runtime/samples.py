"""Reading what a user gives into samples that are fitted to a model, one at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from convspec.data import audio
from convspec.data.canvas import Canvas, Region
from convspec.data.decoding import decode
from convspec.data.files import read_arrays
from convspec.data.fitting import NO_SIZE, Placement, place
from convspec.data.images import image_canvas, image_options
from convspec.data.port import Port
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import shape_text
from convspec.language.media import Fit
from convspec.runtime import feeds
from convspec.runtime.given import Given, items_of, list_given, medium_of
from convspec.runtime.results import Result
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory
from convspec.tasks.base import UNFITTED, Fitting


class Sample(NamedTuple):
    """A canvas for each input. `fitting` is that of the first image or sound, and `note` puts it
    in words. `index_in_file` is None unless an array holds several samples."""

    canvases: dict[str, Canvas]
    fitting: Fitting = UNFITTED
    index_in_file: int | None = None
    is_tiled: bool = False
    note: str | None = None
    fitted_input: str | None = None

    @property
    def main_canvas(self) -> Canvas:
        """The one that the outputs' positions refer to."""
        if self.fitted_input:
            return self.canvases[self.fitted_input]
        return max(self.canvases.values(), key=lambda canvas: len(canvas.size))

    @property
    def values(self) -> int:
        return sum(prod(canvas.shape) for canvas in self.canvases.values())

    def read(self, region: Region | None = None) -> dict[str, Array]:
        """An input with no spatial axes is the same in every region."""
        return {
            name: canvas.read(region if canvas.size else None)
            for name, canvas in self.canvases.items()
        }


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
                    arrays = sample.read(region)
                    yield {
                        name: np.array(port.in_layout(arrays[name]), port.dtype, order="C")
                        for name, port in signature.inputs.items()
                    }
        except SpecError as problem:
            raise SpecError(Result(given, position, {}).failed(problem).problems) from None


def samples_of(given: Given, signature: Signature, tile: int | None = None) -> Iterator[Sample]:
    """With a `tile`, everything keeps its size, to be run in pieces."""
    media: dict[str, Sample] = {}
    arrays: dict[str, Any] = {}
    for item, (name, port) in zip(given, signature.inputs.items(), strict=False):
        medium = medium_of(item, port)
        if medium == "array":
            arrays |= _arrays_in(item, name, signature)
        else:
            read = _image_sample if medium == "image" else _audio_sample
            media[name] = read(item, name, signature, "tile" if tile else signature.fit_of(port))
    first = next(iter(media.values()), Sample({}))
    first = first._replace(fitted_input=next(iter(media), None))
    if len(media) == len(signature.inputs) == 1:
        yield first
        return
    _need_one_extent(media, signature)
    # Several inputs are checked together, on stand-ins for the images.
    for name, sample in media.items():
        port = signature.inputs[name]
        stand_in = np.broadcast_to(np.zeros(1, port.dtype), sample.canvases[name].shape)
        arrays[name] = port.in_layout(stand_in)
    is_tiled = bool(tile) or first.is_tiled
    batch, _ = feeds.batched(feeds.of_any_size(signature) if is_tiled else signature, arrays)
    count = len(next(iter(batch.values())))
    for index in range(count):
        canvases = {
            name: _array_canvas(batch[name][index], port) for name, port in signature.inputs.items()
        }
        for sample in media.values():
            canvases |= sample.canvases
        index_in_file = index if count > 1 else None
        yield first._replace(canvases=canvases, index_in_file=index_in_file, is_tiled=is_tiled)


def _arrays_in(item: Any, name: str, signature: Signature) -> Mapping[str, Any]:
    """By input. `name` is the input in whose place the item was given."""
    found = read_arrays(item) if isinstance(item, Path) else item
    if not isinstance(found, Mapping):
        return {name: found}
    if len(found) == len(signature.inputs) == 1:
        # With one array and one input, the name does not matter.
        return {name: next(iter(found.values()))}
    return found


def _need_one_extent(media: Mapping[str, Sample], signature: Signature) -> None:
    """Files of two sizes may be padded to one, and would then pass for a pair."""
    extents: dict[tuple[int | str, ...], tuple[int, ...]] = {}
    for name, sample in media.items():
        extent = sample.canvases[name].extent
        first = extents.setdefault(signature.inputs[name].spatial, extent)
        if first != extent:
            sizes = f"{shape_text(first)} and {shape_text(extent)}"
            raise error("bad-data", f"these must have one size, and are {sizes}")


def _array_canvas(array: Any, port: Port) -> Canvas:
    return Canvas.of(np.moveaxis(array, -1, 0) if port.channels_last else array, len(port.spatial))


def _image_sample(item: Any, name: str, signature: Signature, fit: Fit) -> Sample:
    port = signature.inputs[name]
    if isinstance(item, np.ndarray) and _is_channels_first(item, port):
        message = f"uint8 pixels have their channels last, and these are {shape_text(item.shape)}"
        raise error("bad-data", message, "use `np.moveaxis(x, 0, -1)`")
    options, image = image_options(port), decode(item)
    placements = _placements(image.size, port, signature, fit)
    if fit not in ("pad", "tile"):
        need_memory(8 * int(port.channels) * placements[0].size * placements[1].size, "resizing it")
    fitting = Fitting(item, placements, fit, options.order == "bgr")
    canvas = image_canvas(image, port, fit, placements)
    return Sample({name: canvas}, fitting, is_tiled=fit == "tile", note=_fit_note(fit, placements))


def _is_channels_first(pixels: Array, port: Port) -> bool:
    if pixels.ndim != 3 or len(pixels) != port.channels:
        return False
    return bool(pixels.shape[2] > max(4, len(pixels)))


def _fit_note(fit: Fit, placements: Sequence[Placement]) -> str | None:
    if fit == "pad":
        is_changed = any(each.size != each.source for each in placements)
    else:
        is_changed = any(each.scaled != each.source or each.offset for each in placements)
    if not is_changed:
        return None
    is_cut = any(each.scaled > each.size for each in placements)
    changes = {
        "pad": "padded",
        "letterbox": "letterboxed",
        "stretch": "stretched",
        "crop": "resized and centre-cropped" if is_cut else "resized",
    }
    source = shape_text(each.source for each in placements)
    return f"{changes[fit]} from {source} to {shape_text(each.size for each in placements)}"


def _audio_sample(item: Path, name: str, signature: Signature, fit: Fit) -> Sample:
    port = signature.inputs[name]
    samples, note = audio.read_audio(item, port), None
    (length,) = signature.at_declared_size(port.spatial)
    if fit == "crop" and length and samples.shape[1] > length:
        start = (samples.shape[1] - length) // 2
        note = f"cut from {samples.shape[1]:,} samples to the {length:,} in its middle"
        samples = samples[:, start : start + length]
    (where,) = _placements(samples.shape[1:], port, signature, "tile" if fit == "tile" else "pad")
    if fit != "tile" and where.size > where.source:
        note = f"padded with silence from {where.source:,} samples to {where.size:,}"
    canvas = Canvas.of(samples, 1)._replace(size=(where.size,), padding="constant")
    fitting = Fitting(item, [where], fit, rate=audio.audio_options(port).rate)
    return Sample({name: canvas}, fitting, is_tiled=fit == "tile", note=note)


def axes_for(port: Port, signature: Signature, fit: Fit) -> Sequence[int | str]:
    """What to fit to. A resize needs some size, so on dynamic axes it takes the declared one."""
    axes = port.spatial
    if fit in ("pad", "tile") or any(isinstance(axis, int) for axis in axes):
        return axes
    if 0 in (sizes := signature.at_declared_size(axes)):
        help = "leave `--fit` out; or `import` the model with `--input`, which declares a size"
        raise error("bad-data", f"the model has no size for `{fit}` to resize to", help)
    return sizes


def _placements(
    size: tuple[int, ...], port: Port, signature: Signature, fit: Fit
) -> list[Placement]:
    if fit == "tile":
        return [Placement.whole(each) for each in size]
    fraction = port.image.crop_fraction if port.image else 1
    placements = place(fit, size, axes_for(port, signature, fit), signature.sizes, fraction)
    has_no_size = any(each.size >= NO_SIZE for each in placements)
    if has_no_size or (fit == "pad" and any(each.source > each.size for each in placements)):
        message = f"it is {shape_text(size)}, which is larger than the model takes"
        others = "`crop` or `tile`"
        if len(size) == 2:
            others = "`crop`, `stretch`, `letterbox` or `tile`"
        raise error("bad-input-size", message, f"choose another `--fit`: {others}")
    return placements
