"""What the quantiser chose, and what that costs and gains."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from convspec.compiler.quantise.layers import FusedLayer, function_of
from convspec.diagnostics.wording import byte_size, listing


class Quantisation(NamedTuple):
    """`distance` and `agreement` compare the model with the float one, on the `held_out` samples.
    The times are for one batch, measured in turns on this machine.

    `float_layers` were chosen to stay in float. `always_float` counts, by kind, the layers that
    have no int8 form. `rewritten` has the layers that are computed another way, by that way.
    """

    distance: float
    agreement: float
    tolerance: float
    samples: int
    held_out: int
    float_layers: Sequence[str]
    rewritten: Mapping[str, Sequence[str]]
    always_float: Mapping[str, int]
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
        lines += [f"{way}: {listing(paths, most=8)}" for way, paths in self.rewritten.items()]
        if self.always_float:
            kinds = (f"{kind} ({number})" for kind, number in self.always_float.items())
            lines.append(f"with no int8 form: {', '.join(kinds)}")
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


def float_layers(layers: Sequence[FusedLayer], plan: Set[FusedLayer]) -> list[str]:
    """Of those that could compute in int8. A block stands for its layers if it has none in int8."""
    computing = [layer for layer in layers if layer.kind not in ("float", "copy")]
    in_int8 = {
        scope for layer in computing if layer in plan for scope in layer.node.scope.lineage()
    }
    names = []
    for layer in computing:
        if layer not in plan:
            whole = [scope.path for scope in layer.node.scope.lineage() if scope not in in_int8]
            # With none, it is one half of a layer that has an `activation`.
            names.append(whole[-1] if whole else f"{layer.name} ({_kind(layer)})")
    return [*dict.fromkeys(names)]


def always_float(layers: Sequence[FusedLayer]) -> dict[str, int]:
    kinds = Counter(_kind(layer) for layer in layers if layer.kind == "float")
    # An input's scaling, and the reshape that ends a whole map's convolution, are no layers.
    return {kind: number for kind, number in kinds.items() if kind not in ("input", "conv")}


def _kind(layer: FusedLayer) -> str:
    return function_of(layer.node) or layer.node.scope.kind
