"""WAV and FLAC files as a network's input."""

from pathlib import Path

import numpy as np

from convspec.data.port import Port
from convspec.diagnostics import error
from convspec.diagnostics.wording import count, shape_text
from convspec.language.media import AudioOptions
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory

SUFFIXES = frozenset((".wav", ".flac"))


def audio_options(port: Port) -> AudioOptions:
    """Raises for an input that no sound can feed, or whose rate is not known."""
    if len(port.shape) != 2 or port.vocabulary or isinstance(port.channels, str):
        message = f"a sound cannot feed an input of {shape_text(port.shape)}"
        raise error("bad-data", message, "sounds feed channels on one axis; give a .npy file")
    if port.audio is None:
        help = "state it on the input, as in `audio: {rate: 16000}`, or give `--rate`"
        raise error("unknown-preprocessing", "nothing says at what rate the model hears", help)
    return port.audio


def read_audio(path: Path, port: Port) -> Array:
    """[channels, samples] at the input's rate, from −1 to 1."""
    import soundfile
    import soxr

    rate, channels = audio_options(port).rate, int(port.channels)
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            length = sound.frames * max(rate / sound.samplerate, 1)
            need_memory(8 * length * max(sound.channels, channels), "decoding it")
            samples = sound.read(dtype="float32", always_2d=True)
    except OSError as problem:
        raise error("bad-data", f"cannot read it: {problem.strerror}") from None
    except soundfile.SoundFileError:
        raise error("bad-data", "it is damaged, or not WAV or FLAC") from None
    if channels == 1:
        samples = samples.mean(1, keepdims=True)
    elif sound.channels not in (1, channels):
        message = f"it has {count(sound.channels, 'channel')}, and the model takes {channels}"
        raise error("bad-data", message, "mix it to that many, or to one")
    if sound.samplerate != rate:
        samples = soxr.resample(samples, sound.samplerate, rate)
    if not len(samples):
        raise error("bad-data", "it holds no sound")
    return np.broadcast_to(samples.T, (channels, len(samples)))
