"""Image files as their own pixels: upright, with every band and at full depth."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import shape_text
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory

#: Not every format that Pillow knows: some hand the file to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000", "TGA", "ICO")
SUFFIXES = frozenset((
    ".apng", ".avif", ".avifs", ".bmp", ".gif", ".icb", ".ico", ".j2c", ".j2k", ".jfif", ".jp2",
    ".jpc", ".jpe", ".jpeg", ".jpf", ".jpg", ".jpx", ".pbm", ".pfm", ".pgm", ".png", ".pnm", ".ppm",
    ".tga", ".tif", ".tiff", ".vda", ".vst", ".webp",
))  # fmt: skip
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION = 0x0112
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB = 0, 1, 2
_PREMULTIPLIED, _ALPHA = 1, 2


class Decoded(NamedTuple):
    """`pixels` is a Pillow image of 8 bits, or an array of [height, width, bands].

    An array's first 1 or 3 bands are its `colours`, and the next is its opacity if it `has_alpha`.
    It has no `white` if its type does not say which number that is.
    """

    pixels: Image.Image | Array
    white: float | None = 255
    colours: int = 3
    has_alpha: bool = False

    @property
    def size(self) -> tuple[int, int]:
        if isinstance(self.pixels, Image.Image):
            return self.pixels.height, self.pixels.width
        return self.pixels.shape[0], self.pixels.shape[1]


def decode(source: Path | Image.Image | Array) -> Decoded:
    """A file, a Pillow image, or an array of [height, width] or [height, width, bands]."""
    if isinstance(source, np.ndarray):
        if source.ndim not in (2, 3) or not source.size:
            message = f"pixels are height×width×channels, not {shape_text(source.shape)}"
            raise error("bad-data", message)
        return _of_array(source)
    with _explained():
        if isinstance(source, Image.Image):
            return _of_pillow(ImageOps.exif_transpose(source))
        with source.open("rb") as file:
            if file.read(4) in _TIFF_STARTS and (decoded := _read_tiff(source)):
                return decoded
            # Given a path, Pillow maps the file into memory, and then turns it wrongly.
            image = Image.open(file, formats=_FORMATS)
            # A photo's further frames are previews or depth maps, not more pictures.
            _need_one_page(1 if image.format == "MPO" else getattr(image, "n_frames", 1))
            need_memory(4 * image.height * image.width, "decoding it")
            if image.format == "PNG" and ";16" in str(image.tile[0].args):
                return _read_deep_png(source, image)
            ImageOps.exif_transpose(image, in_place=True)
            return _of_pillow(image)


def pixel_count(path: Path) -> int:
    """From the header alone. It is 0 for a file that is not an image, and `decode` says why."""
    try:
        with path.open("rb") as file:
            if file.read(4) not in _TIFF_STARTS:
                image = Image.open(file, formats=_FORMATS)
                return image.height * image.width
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            return int(tiff.pages.first.imagelength * tiff.pages.first.imagewidth)
    except Exception:
        return 0


def _of_pillow(image: Image.Image) -> Decoded:
    if image.format == "PPM" and image.mode == "I":
        # Pillow widens a 16-bit PGM to 32 bits.
        return _of_array(np.asarray(image, np.uint16))
    if image.mode.startswith(("I", "F")):
        return _of_array(np.asarray(image))
    if image.mode in ("LAB", "HSV"):
        # Pillow converts these to RGB, and to nothing else.
        return Decoded(image.convert("RGB"))
    return Decoded(image)


def _of_array(array: Array) -> Decoded:
    array = np.atleast_3d(array)
    bands = array.shape[2]
    colours = 3 if bands in (3, 4) else 1
    return Decoded(array, _white(array, 8 * array.itemsize), colours, bands in (2, 4))


def _white(array: Array, bits: int) -> int | None:
    return 2**bits - 1 if array.dtype.kind in "ub" and bits <= 16 else None


def _read_deep_png(path: Path, header: Image.Image) -> Decoded:
    """Pillow keeps only 8 bits of a colour."""
    import imagecodecs

    need_memory(8 * header.height * header.width, "decoding it")
    array = np.asarray(imagecodecs.png_decode(path.read_bytes()))
    return _of_array(_upright(array, header.getexif().get(_ORIENTATION, 1)))


def _read_tiff(path: Path) -> Decoded | None:
    """None for a palette, CMYK and the like, whose colours Pillow converts."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        # A page with a subfile type is a thumbnail or a mask.
        further = sum(not getattr(each, "subfiletype", 0) for each in tiff.pages[1:])
        _need_one_page(page.imagedepth + further)
        extra = page.extrasamples[:1]
        if page.photometric not in (_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB) or _PREMULTIPLIED in extra:
            return None
        need_memory(page.nbytes, "decoding it")
        planes, _, height, width, bands = page.shaped
        stored = page.asarray().reshape(planes, height, width, bands)
        orientation = page.tags.valueof("Orientation", 1)
    array = np.moveaxis(stored[..., 0], 0, -1) if planes > 1 else stored[0]
    white, colours = _white(array, page.bitspersample), 3 if page.photometric == _RGB else 1
    array = array.view(np.uint8) if array.dtype == bool else array
    if page.photometric == _MIN_IS_WHITE and white:
        array[..., 0] = white - array[..., 0]
    elif page.photometric == _MIN_IS_WHITE and 0 <= array.min() <= array.max() <= 1:
        array[..., 0] = 1 - array[..., 0]
    return Decoded(_upright(array, orientation), white, colours, _ALPHA in extra)


def _upright(array: Array, orientation: Any) -> Array:
    """By the eight orientations that EXIF and TIFF share."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        array = array[::-1]
    if orientation in (2, 3, 6, 7):
        array = array[:, ::-1]
    return array


def _need_one_page(pages: int) -> None:
    if pages > 1:
        message = f"it has {pages} pages or frames"
        raise error("bad-data", message, "save each apart, or give a .npy file")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (SpecError, MemoryError):
        raise
    except Image.DecompressionBombError:
        message = (
            f"it has more than the {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels that Pillow reads"
        )
        raise error("bad-data", message, "save it as a grey or RGB TIFF, or a .npy file") from None
    except UnidentifiedImageError:
        raise error("bad-data", "it is not an image") from None
    except Exception as problem:  # Each decoder has its own ways to fail on a damaged file.
        reason = getattr(problem, "strerror", None) or problem
        raise error("bad-data", f"cannot read it: {reason}") from None
