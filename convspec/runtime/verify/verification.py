"""What a verification found, when it found no fault."""

from typing import NamedTuple

from convspec.diagnostics.wording import count, listing, quoted


class Verification(NamedTuple):
    """`differences` holds each output's largest error on ordinary input, as a share of its largest
    value; of 1, for the `rounded` outputs, which are too small or too sensitive for that. `sizes`
    are the other sizes that were tried, and `remarks` are further lines to print."""

    differences: dict[str, float]
    tolerance: float
    samples: int = 0
    sizes: tuple[dict[str, int], ...] = ()
    inner_tensors: int = 0
    rounded: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    #: Then `differences` are root mean square errors, and `tolerance` is the model's own.
    is_quantised: bool = False

    def __str__(self) -> str:
        if self.is_quantised:
            return "\n".join(self.remarks)
        lines = [self._about(name, gap) for name, gap in self.differences.items()]
        if self.samples:
            others = f", and at {count(len(self.sizes), 'other size')}" if self.sizes else ""
            lines.append(f"ok: it matches on {count(self.samples, 'generated sample')}{others}")
        if self.inner_tensors:
            lines.append(f"ok: the layers inside match too ({count(self.inner_tensors, 'tensor')})")
        return "\n".join([*lines, *self.remarks])

    def _about(self, name: str, gap: float) -> str:
        start = f"ok: {quoted(name)} is within {gap:.1e} of the float64 reference"
        if name in self.rounded:
            return f"{start}, which is what rounding alone does to it"
        return f"{start}, as a share of its largest value (limit {self.tolerance:.0e})"


def sizes_text(sizes: dict[str, int]) -> str:
    return listing(f"{name}={size}" for name, size in sizes.items())
