"""A decoded image as a network's input."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from convspec.data.canvas import Canvas, Region
from convspec.data.colours import is_ready, planes_of, white_of
from convspec.data.decoding import Decoded
from convspec.data.fitting import Placement
from convspec.data.port import Port
from convspec.diagnostics import error
from convspec.diagnostics.wording import shape_text
from convspec.language.media import Fit, ImageOptions
from convspec.support.arrays import Array

#: An image is converted and narrowed in strips of this many pixels, so that it is held only once.
_STRIP = 2**22
_ROWS, _COLUMNS = 0, 1


def image_options(port: Port) -> ImageOptions:
    """Raises for an input that no image can feed, or of which too little is known."""
    if len(port.shape) != 3 or port.vocabulary or isinstance(port.channels, str):
        message = f"an image cannot feed an input of {shape_text(port.shape)}"
        raise error("bad-data", message, "images feed channels on two axes; give a .npy file")
    if port.image is None:
        help = (
            "give `--mean` and `--std` as in training, such as `--mean 0.485,0.456,0.406 --std "
            "0.229,0.224,0.225` for ImageNet\n"
            "if it takes plain pixels, give `--range 1` or `--range 255`, for what white is\n"
            "in a spec, state `mean` and `std`, and `image: {range: 1}` in place of `unknown`"
        )
        raise error("unknown-preprocessing", "nothing says how images are fed to this model", help)
    return port.image


def image_canvas(image: Decoded, port: Port, fit: Fit, placements: Sequence[Placement]) -> Canvas:
    options, channels = image_options(port), int(port.channels)
    white = white_of(image, options.range)
    wanted_white = white if port.range == "stored" else port.range

    def as_input(planes: Sequence[Image.Image]) -> Array:
        arrays = (np.atleast_3d(np.asarray(plane)) for plane in planes)
        bands = [band for each in arrays for band in each.transpose(2, 0, 1)]
        if options.order == "bgr":
            bands[:3] = bands[2::-1]
        array = np.empty((channels, *bands[0].shape), np.float32)
        for channel in range(channels):
            array[channel] = bands[channel % len(bands)]
        if white != wanted_white:
            array /= np.float32(white / wanted_white)
        return array

    def cells(region: Region) -> Array:
        return as_input(planes_of(image, region, channels, white))

    size = tuple(each.size for each in placements)
    if fit in ("pad", "tile"):
        return Canvas((channels,), image.size, size, cells)
    array = as_input(_resized(image, placements, options, channels, white))
    if fit == "letterbox":
        bars = [(0, 0), *((each.start, each.size - each.stop) for each in placements)]
        array = np.pad(array, bars, constant_values=options.fill * wanted_white / 255)
    return Canvas.of(array, 2)._replace(size=size)


def _resized(
    image: Decoded,
    placements: Sequence[Placement],
    options: ImageOptions,
    channels: int,
    white: float,
) -> list[Image.Image]:
    """Columns and then rows, as Pillow's own `resize`, which this matches to the bit."""
    (height, width), (rows, columns) = image.size, placements
    method = Image.Resampling[options.interpolation.upper()]
    step = height if is_ready(image, channels) else max(_STRIP // width, 1)
    strips = []
    for top in range(0, height, step):
        region = slice(top, min(top + step, height)), slice(0, width)
        planes = planes_of(image, region, channels, white)
        strips.append([_along(plane, _COLUMNS, columns, method) for plane in planes])
    return [_along(_stacked(parts), _ROWS, rows, method) for parts in zip(*strips, strict=True)]


def _along(plane: Image.Image, axis: int, where: Placement, method: int) -> Image.Image:
    """Resized along one axis, and cut to what lies within the input."""
    start, stop = where.start - where.offset, where.stop - where.offset

    def size(length: int) -> tuple[int, int]:
        return (plane.width, length) if axis == _ROWS else (length, plane.height)

    def box(low: float, high: float) -> tuple[float, float, float, float]:
        return (0, low, plane.width, high) if axis == _ROWS else (low, 0, high, plane.height)

    if where.scaled > 8 * where.size:
        # A box rounds a little differently, but spares enlarging all of a very long image.
        step = where.source / where.scaled
        return plane.resize(size(stop - start), method, box(start * step, stop * step))
    return plane.resize(size(where.scaled), method).crop(box(start, stop))


def _stacked(strips: Sequence[Image.Image]) -> Image.Image:
    if len(strips) == 1:
        return strips[0]
    return Image.fromarray(np.concatenate([np.asarray(each) for each in strips]))
