"""Image files as network inputs, and network outputs as images."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from convspec.diagnostics import error
from convspec.diagnostics.wording import shape_text
from convspec.runtime.signature import Port
from convspec.support.arrays import Array

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
#: Not every format that Pillow knows: some hand the file to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000", "TGA", "ICO")
SUFFIXES = frozenset(
    suffix for suffix, name in Image.registered_extensions().items() if name in _FORMATS
)


def check_takes_images(port: Port) -> None:
    if len(port.shape) != 3 or port.shape[0] not in _MODES or port.dtype != "float32":
        message = f"an image cannot feed an input of {shape_text(port.shape)}"
        raise error(
            "bad-data", message, "images feed 1, 3 or 4 channels on two axes; give a .npy file"
        )


def read_image(path: Path, port: Port) -> tuple[Array, str | None]:
    """[channels, height, width] from 0 to 1, and what was done to make it fit."""
    check_takes_images(port)
    channels = int(port.shape[0])
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as stored:
            # A photo's further frames are previews or depth maps, not more pictures.
            if stored.format != "MPO" and (frames := getattr(stored, "n_frames", 1)) > 1:
                raise ValueError(
                    f"it has {frames} pages or frames; save each apart, or give a .npy file"
                )
            upright = ImageOps.exif_transpose(stored)
            # Pillow widens a 16-bit PGM to 32 bits.
            deep = stored.format == "PPM" and upright.mode == "I"
            image = _in_mode(upright.convert("I;16") if deep else upright, _MODES[channels])
    except Exception as problem:  # Each decoder has its own ways to fail on a damaged file.
        unknown = isinstance(problem, UnidentifiedImageError)
        reason = "it is not an image" if unknown else getattr(problem, "strerror", None) or problem
        raise error("bad-data", f"cannot read {path}: {reason}") from None
    fitted = _fitted(image, *port.shape[1:])
    pixels = np.asarray(fitted, np.float32) / (1 if fitted.mode == "F" else 255)
    array = np.broadcast_to(
        np.moveaxis(np.atleast_3d(pixels), -1, 0), (channels, *pixels.shape[:2])
    ).copy()
    if fitted.mode == "F" and channels == 4:
        array[3] = 1
    if fitted is image:
        return array, None
    cropped = abs(image.width * fitted.height - image.height * fitted.width) >= max(image.size)
    change = "resized and centre-cropped" if cropped else "resized"
    return array, f"{change} from {image.height}×{image.width} to {fitted.height}×{fitted.width}"


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    """Pillow would clip deep greys to 8 bits, so they become floats. Transparency shows white."""
    if image.mode.startswith("I;16"):
        return Image.fromarray(np.asarray(image, np.float32) / 65535)
    if image.mode in ("I", "F"):
        pixels = np.asarray(image, np.float32)
        if image.mode == "I" or not 0 <= pixels.min() <= pixels.max() <= 1:
            raise ValueError("its 32-bit values have no known scale; give a .npy file")
        return image
    if image.has_transparency_data and mode != "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


def _fitted(image: Image.Image, height: int | str, width: int | str) -> Image.Image:
    """Scaled until it just covers the fixed axes, then cut to their centre, as torchvision does."""
    fixed = [
        (wanted, size)
        for wanted, size in ((width, image.width), (height, image.height))
        if isinstance(wanted, int)
    ]
    if all(wanted == size for wanted, size in fixed):
        return image
    wanted, size = max(fixed, key=lambda pair: pair[0] / pair[1])
    outputs, starts, stops = [], [], []
    for target, length in ((width, image.width), (height, image.height)):
        scaled = max(length * wanted // size, 1)
        outputs.append(target if isinstance(target, int) else scaled)
        cut = round((scaled - outputs[-1]) / 2)
        starts.append(cut * length / scaled)
        stops.append((cut + outputs[-1]) * length / scaled)
    return image.resize(
        (outputs[0], outputs[1]),
        Image.Resampling.BILINEAR,
        (starts[0], starts[1], stops[0], stops[1]),
    )


def to_image(array: Array) -> tuple[Image.Image, str | None]:
    """One sample as a picture, and how its values were mapped if they were not 0 to 1."""
    if array.ndim != 3 or array.shape[1:] == (1, 1):
        raise error(
            "cannot-write",
            f"an output of {shape_text(array.shape)} is not a picture",
            "write .npy, .csv or .json",
        )
    if len(array) not in (1, 3):
        classes = array.argmax(0)
        image = Image.fromarray(classes.astype(np.uint8 if len(array) <= 256 else np.uint16))
        if len(array) <= 256:
            image.putpalette(
                bytes(index * step % 256 for index in range(256) for step in (231, 97, 47))
            )
        return image, "each pixel is the index of the largest channel"
    array, note = np.nan_to_num(array), None
    low, high = float(array.min()), float(array.max())
    # A restored image overshoots a little, and stretching it would change its contrast.
    if low < -0.25 or high > 1.25:
        array, note = (
            (array - low) / (high - low or 1),
            "values were stretched from the output's range to 0 to 255",
        )
    pixels = np.moveaxis(np.rint(array.clip(0, 1) * 255).astype(np.uint8), 0, -1)
    return Image.fromarray(pixels[..., 0] if len(array) == 1 else pixels), note
