"""The masks and pictures that a model's answers are held against."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from convspec.data.decoding import decode
from convspec.data.files import read_arrays
from convspec.data.fitting import Placement
from convspec.data.images import image_canvas
from convspec.data.port import Port
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import shape_text
from convspec.language.media import ImageOptions
from convspec.support.arrays import Array


def read_mask(path: Path, shape: tuple[int, ...]) -> Array:
    """The class indices in a grey or palette image, or in a .npy file."""
    with _naming(path):
        if path.suffix.lower() == ".npy":
            indices = np.asarray(read_arrays(path))
        else:
            pixels = decode(path).pixels
            is_bilevel = isinstance(pixels, Image.Image) and pixels.mode == "1"
            bands = np.atleast_3d(np.asarray(pixels) != 0 if is_bilevel else np.asarray(pixels))
            if bands.shape[2] > 2 and (bands[..., :3] != bands[..., :1]).any():
                help = "save it as a grey or palette image whose pixel values are class indices"
                raise error("bad-labels", "it is in colour, and no colour names a class", help)
            indices = bands[..., 0]
        if indices.dtype.kind not in "iub":
            raise error("bad-labels", f"it holds {indices.dtype.name}, and not class indices")
        _need_shape(indices.shape, shape)
    return indices.astype(np.uint8) if indices.dtype == bool else indices


def read_picture(path: Path, shape: tuple[int, ...]) -> Array:
    """[height, width, channels] from 0 to 1."""
    with _naming(path):
        image = decode(path)
        _need_shape(image.size, shape[:2])
        port = Port((shape[2], *image.size), image=ImageOptions.model_construct(range=1))
        canvas = image_canvas(image, port, "pad", [Placement.whole(each) for each in image.size])
        return np.moveaxis(canvas.read(), 0, -1)


def _need_shape(found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if found != wanted:
        message = f"it is {shape_text(found)}, and the model's answer is {shape_text(wanted)}"
        raise error("bad-labels", message)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except SpecError as problem:
        raise SpecError(
            each._replace(message=f"{path}: {each.message}") for each in problem.diagnostics
        ) from None
