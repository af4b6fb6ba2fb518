"""Boxes drawn on their image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from convspec.data.colours import planes_of
from convspec.data.decoding import decode
from convspec.diagnostics.wording import shortened
from convspec.support.arrays import Array

_COLOURS = (
    "#d62839", "#1769d1", "#16803c", "#9333c7", "#c2570c", "#0e7f8c", "#c2247f", "#6b6f14",
)  # fmt: skip


def drawn(source: Any, boxes: Array, labels: Sequence[str]) -> Image.Image:
    image = _visible(source)
    draw, line = ImageDraw.Draw(image), max(round(sum(image.size) / 600), 1)
    font = ImageFont.load_default(max(6 * line, 11))
    # The best box is drawn last, on top.
    for (*corners, score, index), label in reversed(list(zip(boxes.tolist(), labels, strict=True))):
        (left, right), (top, bottom) = sorted(corners[::2]), sorted(corners[1::2])
        colour, text = _COLOURS[int(index) % len(_COLOURS)], f"{shortened(label, 40)} {score:.0%}"
        draw.rectangle((left, top, right, bottom), outline=colour, width=line)
        _, _, width, height = draw.textbbox((2 * line, 2 * line), text, font)
        left, top = max(min(left, image.width - width), 0), max(top - height, 0)
        draw.rectangle((left, top, left + width, top + height), colour)
        draw.text((left + line, top + line), text, "white", font)
    return image


def _visible(source: Any) -> Image.Image:
    """In 8-bit colour. Deeper data spans its own range, which only a viewer needs."""
    image = decode(source)
    is_eight_bit_colour = image.white == 255 and image.colours == 3
    if not isinstance(image.pixels, Image.Image) and not is_eight_bit_colour:
        colours = np.nan_to_num(image.pixels[..., : image.colours].astype(np.float32))
        scaled = (colours - colours.min()) * (255 / (np.ptp(colours) or 1))
        image = decode(scaled.astype(np.uint8))
    planes = planes_of(image, [slice(0, size) for size in image.size], 3, 255)
    return planes[0].convert("RGB") if len(planes) == 1 else Image.merge("RGB", planes)
