"""Finding a layer's result among a model's tensors, by its values: names mean nothing there."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from convspec.runtime.verify.gaps import gaps
from convspec.support.arrays import Array

_SPOT_CHECKS = 16


class InnerTensors:
    """A model's float tensors from one run. Another exporter's may be reshaped, or have their
    channels last; ours are `as_written`."""

    def __init__(self, tensors: Mapping[str, Array], as_written: bool) -> None:
        self._as_written = as_written
        self._by_size: dict[int, dict[str, Array]] = defaultdict(dict)
        for name, tensor in tensors.items():
            if tensor.dtype.kind == "f":
                self._by_size[tensor.size][name] = tensor

    def shaped_like(self, value: Array) -> list[str]:
        return [
            name
            for name, tensor in self._by_size[value.size].items()
            if tensor.shape == value.shape or not self._as_written
        ]

    def equal_to(self, value: Array, limits: Array) -> Iterator[str]:
        """Those within each sample's limit of `value`. A few values rule most tensors out."""
        layouts = [value] if self._as_written else [value, np.moveaxis(value, 1, -1)]
        flat = np.linspace(0, value.size - 1, _SPOT_CHECKS, dtype=int)
        for wanted in layouts:
            spots = np.unravel_index(flat, wanted.shape)
            for name in self.shaped_like(value):
                tensor = self._by_size[value.size][name].reshape(wanted.shape)
                with np.errstate(invalid="ignore"):
                    is_far = (np.abs(tensor[spots] - wanted[spots]) > limits[spots[0]]).any()
                if not is_far and (gaps(tensor, wanted) <= limits).all():
                    yield name
