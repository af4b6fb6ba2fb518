"""An output that is a picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np

from convspec.diagnostics.wording import shape_text
from convspec.language.tasks import PictureOptions
from convspec.support.arrays import Array
from convspec.tasks import maps
from convspec.tasks.base import UNFITTED, Answer, Fitting, Score, Tail, Task
from convspec.tasks.values import Values

if TYPE_CHECKING:
    from convspec.backends.onnx.emitter import Emitter

#: A restored image passes 0 and 1 by a little. Past this, an output is not taken for a picture.
_OVERSHOOT = 0.25
#: Stands for the infinite PSNR of equal pictures, so that a mean can be taken.
_BEST_PSNR = 100.0


@dataclass(repr=False, eq=False)
class Picture(Answer):
    """`pixels` is uint8, of [height, width, channels], in RGB order."""

    pixels: Array
    note: str | None = None

    @property
    def array(self) -> Array:
        return self.pixels

    def lines(self) -> list[str]:
        return [f"a picture of {shape_text(self.pixels.shape[:2])}"]

    def to_json(self) -> dict[str, Any]:
        return {"picture": list(self.pixels.shape)}

    def write(self, file: IO[bytes]) -> None:
        from PIL import Image

        is_grey = self.pixels.shape[2] == 1
        Image.fromarray(self.pixels[..., 0] if is_grey else self.pixels).save(file, "PNG")

    def agreement(self, other: Self) -> float:
        if self.pixels.shape != other.pixels.shape:
            return 0
        return 1 - _root_mean_square(self.pixels / np.float32(255) - other.pixels / np.float32(255))


class PictureTask(Task[PictureOptions]):
    tail_name = "picture"
    is_map = True

    @property
    def range(self) -> tuple[float, float]:
        low = -1.0 if self.output.activation == "tanh" else 0.0
        return self.options.range or (low, 1.0)

    def answer(self, output: Array, fitting: Fitting = UNFITTED, top: int = 5) -> Picture | Values:
        if self.basis == "shape" and not is_like_a_picture(output):
            return Values(output)
        planes, note = list(self._pixels(output)), None
        if len(fitting.placements) == 2:
            ways = maps.ways_back(fitting, output.shape[1:], self.output.spacing, keep_scale=True)
            planes = [maps.plane_back(plane, ways) for plane in planes]
            note = maps.coverage_note(ways, fitting.placements)
        if fitting.is_bgr:
            planes[:3] = planes[2::-1]
        return Picture(np.stack(planes, -1), note)

    def condensed(self, output: Array) -> Array:
        return output if self.basis == "shape" else self._pixels(output)

    def score(self) -> "PSNR":
        return PSNR()

    def tail(self, emit: "Emitter", x: str, fitting: Fitting) -> Tail:
        from convspec.backends.onnx.terms import sizes_of

        (low, high), shape = self.range, self.output.shape
        ways = maps.ways_back(
            fitting, sizes_of(emit, x, shape)[1:], self.output.spacing, keep_scale=True
        )
        x = emit("Clip", emit("Mul", emit("Sub", x, low), 255 / (high - low)), 0.0, 255.0)
        x = emit.cast(emit("Round", maps.tensor_back(emit, x, ways)), "uint8")
        if fitting.is_bgr and shape[0] == 3:
            x = emit("Gather", x, [2, 1, 0], axis=1)
        return emit.transpose(emit("Squeeze", x, [0]), 1, 2, 0), "uint8", ["", "", shape[0] or ""]

    def _pixels(self, output: Array) -> Array:
        if output.dtype == np.uint8:
            return output
        (low, high), pixels = self.range, np.empty(output.shape, np.uint8)
        for channel, plane in enumerate(output):
            scaled = np.nan_to_num(plane.astype(np.float32), copy=False) - low
            scaled *= 255 / (high - low)
            pixels[channel] = np.rint(scaled.clip(0, 255, out=scaled), out=scaled)
        return pixels


def is_like_a_picture(output: Array) -> bool:
    return bool(-_OVERSHOOT <= output.min() <= output.max() <= 1 + _OVERSHOOT)


def _root_mean_square(array: Array) -> float:
    return float(np.sqrt(np.square(array).mean(dtype=np.float64)))


class PSNR(Score):
    """The mean over the pictures, as `run` writes them."""

    def __init__(self) -> None:
        self._total, self._samples = 0.0, 0

    def add(self, answer: Picture, truth: Path) -> None:
        from convspec.data.targets import read_picture

        target = read_picture(truth, answer.pixels.shape)
        gap = _root_mean_square(answer.pixels / np.float32(255) - target)
        self._total += min(float(-20 * np.log10(gap)), _BEST_PSNR) if gap else _BEST_PSNR
        self._samples += 1

    def to_json(self) -> dict[str, Any]:
        return {"psnr": self._total / self._samples}

    def lines(self) -> list[str]:
        return [f"PSNR: {self.to_json()['psnr']:.2f} dB"]
