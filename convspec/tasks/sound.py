"""An output that is sound."""

import io
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from convspec.diagnostics import error
from convspec.diagnostics.wording import count
from convspec.language.tasks import SoundOptions
from convspec.support.arrays import Array
from convspec.tasks.base import UNFITTED, Answer, Fitting, Task


@dataclass(repr=False, eq=False)
class Sound(Answer):
    """`samples` is [channels, length], from −1 to 1."""

    samples: Array
    rate: int | None

    suffix = ".wav"

    @property
    def array(self) -> Array:
        return self.samples

    def lines(self) -> list[str]:
        channels, length = self.samples.shape
        duration = f"{length / self.rate:.2f} s" if self.rate else count(length, "sample")
        return [f"{duration} of sound, in {count(channels, 'channel')}"]

    def to_json(self) -> dict[str, Any]:
        return {"rate": self.rate}

    def write(self, file: IO[bytes]) -> None:
        import soundfile

        if not self.rate:
            help = "state it, as in `task: {audio: {rate: 22050}}`"
            raise error("cannot-write", "nothing says at what rate the sound plays", help)
        # The library writes through callbacks, which would swallow a full disk's error.
        encoded = io.BytesIO()
        samples = np.nan_to_num(self.samples.T.astype(np.float32)).clip(-1, 1)
        soundfile.write(encoded, samples, self.rate, "PCM_16", format="WAV")
        file.write(encoded.getbuffer())


class SoundTask(Task[SoundOptions]):
    tail_name = "samples"
    is_map = True

    def answer(self, output: Array, fitting: Fitting = UNFITTED, top: int = 5) -> Sound:
        return Sound(output, self.options.rate or self._scaled_rate(output, fitting))

    def _scaled_rate(self, output: Array, fitting: Fitting) -> int | None:
        """The input's rate, times the network's scale."""
        if not fitting.rate:
            return None
        if self.output.spacing:
            return round(fitting.rate / self.output.spacing[0].stride)
        scale: float = output.shape[-1] / fitting.placements[0].size
        return round(fitting.rate * scale)
