"""One input of a model: its shape and type, and how a file becomes it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convspec.language.media import AudioOptions, ImageOptions, Range
from convspec.support.arrays import Array


def usual_white(*figures: Sequence[float]) -> Range:
    """The white that a `mean` and a `std` are written for."""
    return 255 if any(value > 2 for each in figures for value in each) else 1


class Port(NamedTuple):
    """`shape` is in the model's own layout, with no batch axis; a dynamic entry is its axis's name.

    With no `image`, nothing says how pixels are scaled, and image files are refused. `mean` and
    `std` are the model's own if it `normalises`; otherwise the session applies them.
    """

    shape: tuple[int | str, ...]
    dtype: str = "float32"
    vocabulary: int | None = None
    image: ImageOptions | None = None
    audio: AudioOptions | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    normalises: bool = False
    channels_last: bool = False

    @property
    def channels(self) -> int | str:
        return self.shape[-1 if self.channels_last else 0] if self.shape else 1

    @property
    def spatial(self) -> tuple[int | str, ...]:
        if self.vocabulary:
            return self.shape
        return self.shape[:-1] if self.channels_last else self.shape[1:]

    @property
    def range(self) -> Range:
        """What white becomes."""
        if self.image and self.image.range:
            return self.image.range
        return usual_white(self.mean or (), self.std or ())

    def fits(self, shape: Sequence[int]) -> bool:
        pairs = zip(shape, self.shape, strict=False)
        return len(shape) == len(self.shape) and all(
            isinstance(wanted, str) or size == wanted for size, wanted in pairs
        )

    def in_layout(self, sample: Array) -> Array:
        """A channels-first sample, as the model takes it."""
        return np.moveaxis(sample, 0, -1) if self.channels_last else sample

    def normalised(self, batch: Array) -> Array:
        if self.normalises or not (self.mean or self.std):
            return batch
        shape = (-1,) if self.channels_last else (-1, *(1 for _ in self.spatial))
        mean, std = (np.reshape(each, shape) for each in (self.mean or 0, self.std or 1))
        normalised: Array = (batch - mean.astype(np.float32)) / std.astype(np.float32)
        return normalised
