"""What the quantiser chose, and what that costs and gains."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from convspec.diagnostics.wording import byte_size


class Quantisation(NamedTuple):
    """`distance` and `agreement` compare the model with the float one, on the `held_out` samples.
    The times are for one batch, measured in turns on this machine.

    `float_layers` were chosen to stay in float, and `always_float` have no int8 form.
    """

    distance: float
    agreement: float
    tolerance: float
    samples: int
    held_out: int
    float_layers: Sequence[str]
    always_float: Sequence[str]
    int8_share: float
    size: int
    float_size: int
    ms: float
    float_ms: float
    batch: int

    @property
    def gain(self) -> float:
        return self.float_ms / self.ms

    def __str__(self) -> str:
        times = f"at batch {self.batch}: {self.ms:,.2f} ms against {self.float_ms:,.2f} ms"
        lines = [
            f"int8 does {self.int8_share:.1%} of the multiply-accumulates; calibrated on "
            f"{self.samples - self.held_out} samples, and checked on {self.held_out} others",
            f"distance {self.distance:.2g} from the float model (tolerance {self.tolerance:g}); "
            f"agreement {self.agreement:.1%}",
            f"kept in float: {', '.join(self.float_layers) or 'none'}",
        ]
        if self.always_float:
            lines.append(f"with no int8 form: {', '.join(self.always_float)}")
        lines.append(
            f"size {byte_size(self.size)}, {self.size / self.float_size:.2f}× the float model's"
        )
        if self.gain > 1:
            lines.append(f"speed {self.gain:.2f}× the float model's {times}")
        else:
            lines.append(f"int8 is no faster than float on this machine, {times}")
        return "\n".join(
            textwrap.fill(line, 100, subsequent_indent="    ", break_long_words=False)
            for line in lines
        )
