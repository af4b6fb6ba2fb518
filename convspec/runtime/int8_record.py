"""What an int8 model says of itself in its metadata, so that `verify` can judge it later."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from convspec.support.arrays import Array

KEY = "convspec.int8"
_VALUES = 64


class ProbeInput(NamedTuple):
    """Noise between two values that the calibration samples have. `shape` has the batch axis."""

    shape: Sequence[int]
    dtype: str
    low: float
    high: float


class ProbeOutput(NamedTuple):
    """`values` are the float model's, as `spaced` picks them, and `largest` is its largest
    magnitude. `error` is the int8 model's `rms_error`."""

    values: Sequence[float]
    largest: float
    error: float


class Int8Record(NamedTuple):
    """`distance` and `agreement` were measured on `held_out` samples."""

    tolerance: float
    distance: float
    agreement: float
    held_out: int
    float_layers: Sequence[str]
    probe_inputs: Mapping[str, ProbeInput]
    probe_outputs: Mapping[str, ProbeOutput]

    def metadata(self) -> dict[str, str]:
        fields = self._asdict()
        for key in ("probe_inputs", "probe_outputs"):
            fields[key] = {name: each._asdict() for name, each in fields[key].items()}
        return {"convspec.precision": "int8", KEY: json.dumps(fields, ensure_ascii=False)}

    @classmethod
    def of_metadata(cls, metadata: Mapping[str, str]) -> "Int8Record":
        """Raises KeyError, TypeError or ValueError for a record that is missing or damaged."""
        fields = json.loads(metadata[KEY])
        for key, kind in (("probe_inputs", ProbeInput), ("probe_outputs", ProbeOutput)):
            fields[key] = {name: kind(**each) for name, each in dict(fields[key]).items()}
        return cls(**{name: fields[name] for name in cls._fields})


def probe_feeds(inputs: Mapping[str, ProbeInput]) -> dict[str, Array]:
    """Stored models rely on these values. NumPy promises never to change `RandomState`'s."""
    generator = np.random.RandomState(0)
    return {
        name: generator.uniform(each.low, each.high, tuple(each.shape)).astype(each.dtype)
        for name, each in inputs.items()
    }


def spaced(output: Array) -> Array:
    """A few values, spread evenly over the output."""
    count = min(output.size, _VALUES)
    picked: Array = output.ravel()[np.arange(count) * (output.size - 1) // max(count - 1, 1)]
    return picked


def rms_error(actual: Array, expected: Array) -> float:
    """As a share of the expected values' own root mean square."""
    error, size = (np.linalg.norm(each.astype(float)) for each in (actual - expected, expected))
    return float(error / size if size else error)
