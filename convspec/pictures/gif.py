"""A scene as an animated GIF, in the light colours of picture.css."""

import re
from collections.abc import Iterator
from functools import cache
from typing import BinaryIO

from PIL import Image, ImageDraw, ImageFont

from convspec.pictures.markup import asset
from convspec.pictures.scene import Mark, Rect, Scene, Segment

_FONT = 12
#: Pillow holds every frame until the end, so a long animation is not drawn at twice the size.
_MOST_PIXELS_TO_DOUBLE = 2**23
#: Pillow's own font has little beyond ASCII.
_PLAIN = str.maketrans({"×": "x", "→": "->", "ᵀ": "^T", "·": "-", "−": "-"})


def write_gif(scene: Scene, file: BinaryIO) -> None:
    frames = _images(scene)
    next(frames).save(
        file, "GIF", save_all=True, append_images=frames, duration=scene.frame_ms, loop=0
    )


def _images(scene: Scene) -> Iterator[Image.Image]:
    pixels = scene.width * scene.height * max(len(scene.frames), 4)
    zoom = 2 if pixels <= _MOST_PIXELS_TO_DOUBLE else 1
    size = round(scene.width * zoom), round(scene.height * zoom)
    canvas = _painted(Image.new("RGB", size, _colour("paper", "fill")), scene.still, zoom)
    # One palette serves every frame, and has room left for the colours that they add.
    canvas = canvas.quantize(200)
    if not scene.frames:
        yield canvas
    for frame in scene.frames:
        yield _painted(_painted(canvas, frame.lasting, zoom).copy(), frame.fleeting, zoom)


def _painted(image: Image.Image, shapes: list[Mark], zoom: int) -> Image.Image:
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(_FONT * zoom)
    for shape in shapes:
        fill, stroke = _colour(shape.style, "fill"), _colour(shape.style, "stroke")
        x, y = shape[0] * zoom, shape[1] * zoom
        if isinstance(shape, Rect):
            corner = x + shape.width * zoom, y + shape.height * zoom
            draw.rectangle((x, y, *corner), fill, stroke, 1 if fill else 2 * zoom)
        elif isinstance(shape, Segment):
            draw.line((x, y, shape.x2 * zoom, shape.y2 * zoom), stroke)
        else:
            anchor = "ls" if shape.style == "caption" else "ms"
            ink = fill or _colour("title", "fill")
            draw.text((x, y), shape.text.translate(_PLAIN), ink, font, anchor)
    return image


@cache
def _colour(style: str, paint: str) -> str | None:
    light = asset("picture.css").partition("@media")[0]
    found = re.search(rf"\.convspec \.{style}\b[^{{]*{{[^}}]*\b{paint}: (#\w+)", light)
    return found[1] if found else None
