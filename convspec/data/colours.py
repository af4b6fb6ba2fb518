"""From an image's own bands and numbers to the channels and the range that a network takes."""

import numpy as np
from PIL import Image

from convspec.data.canvas import Region
from convspec.data.decoding import Decoded
from convspec.diagnostics import error
from convspec.diagnostics.wording import count
from convspec.language.media import Range
from convspec.support.arrays import Array

#: The shares of red, green and blue in a grey, as in Pillow (ITU-R 601).
LUMA = (0.299, 0.587, 0.114)
_TWELVE_BITS = 4095


def white_of(image: Decoded, stated: Range | None) -> float:
    """The file's number for white. Where that is in doubt, `range` must be stated."""
    if isinstance(image.pixels, Image.Image) or stated == "stored":
        return image.white or 1
    if image.white == 65535 and not stated:
        _need_all_sixteen_bits(image)
    if image.white:
        return image.white
    low, high = image.pixels.min(), image.pixels.max()
    if image.pixels.dtype.kind == "f" and 0 <= low <= high <= 1:
        return 1
    message = f"its {image.pixels.dtype.name} values, {low:g} to {high:g}, have no known scale"
    raise error("bad-data", message, "state `range: stored` (`--range stored`) to keep them")


def _need_all_sixteen_bits(image: Decoded) -> None:
    """Cameras and scanners often keep 10 or 12 bits in a file of 16."""
    brightest = np.asarray(image.pixels)[..., : image.colours].max()
    if 0 < brightest <= _TWELVE_BITS:
        message = f"it has 16 bits, but its largest value is {brightest}, so white is in doubt"
        help = (
            "state `range: stored` (`--range stored`) to keep its numbers, and scale them "
            "with `std`; or state `range: 1` or 255 if white is 65535"
        )
        raise error("bad-data", message, help)


def is_ready(image: Decoded, channels: int) -> bool:
    """Whether `planes_of` gives the whole image as it is, with no copy."""
    if not isinstance(image.pixels, Image.Image) or image.pixels.has_transparency_data:
        return False
    return (image.pixels.mode, channels) in (("RGB", 3), ("L", 3), ("L", 1))


def planes_of(image: Decoded, region: Region, channels: int, white: float) -> list[Image.Image]:
    """A region, as images that Pillow can resize. A lone grey one stands for all three colours.
    Transparency shows white, unless the network has a channel for it."""
    rows, columns = region
    if isinstance(image.pixels, Image.Image):
        box = (columns.start, rows.start, columns.stop, rows.stop)
        is_whole = box == (0, 0, *image.pixels.size)
        return _converted(image.pixels if is_whole else image.pixels.crop(box), channels)
    array, known = image.pixels[rows, columns], image.colours + image.has_alpha
    bands = array.shape[2]
    if bands != channels:
        if channels not in (1, 3, 4) or (bands > known and image.colours == 1):
            raise _wrong_bands(bands, channels)
        array = array[..., :known]
        if image.white == 255:
            return _converted(Image.fromarray(array[..., 0] if known == 1 else array), channels)
        array = _deep_converted(array.astype(np.float32), image, channels, white)
    dtype = np.uint8 if image.white == 255 else np.float32
    return [Image.fromarray(band.astype(dtype)) for band in np.moveaxis(array, -1, 0)]


def _converted(image: Image.Image, channels: int) -> list[Image.Image]:
    if channels == 4 or (channels == 2 and image.mode == "LA"):
        # Together, Pillow would multiply the colours by the opacity before it resizes.
        return list((image.convert("RGBA") if channels == 4 else image).split())
    if channels not in (1, 3):
        raise _wrong_bands(len(image.getbands()), channels)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    mode = "L" if channels == 1 or image.mode in ("1", "L") else "RGB"
    return [image if image.mode == mode else image.convert(mode)]


def _deep_converted(array: Array, image: Decoded, channels: int, white: float) -> Array:
    colours = array[..., : image.colours]
    alpha = array[..., -1:] if image.has_alpha else np.full_like(array[..., :1], white)
    if channels == 4:
        return np.dstack([np.broadcast_to(colours, (*array.shape[:2], 3)), alpha])
    if image.has_alpha:
        colours = colours * (alpha / white) + (white - alpha)
    if channels == 1 and image.colours == 3:
        colours = colours @ np.array(LUMA, np.float32)[:, None]
    return colours


def _wrong_bands(bands: int, channels: int) -> Exception:
    message = f"it has {count(bands, 'band')}, and the model takes {count(channels, 'channel')}"
    return error("bad-data", message, "give a TIFF with as many bands, or a .npy file")
