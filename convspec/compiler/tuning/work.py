"""What a form or a conversion has to do, from which its time is estimated."""

from typing import NamedTuple


class Work(NamedTuple):
    """`macs` and the `values` passed over are for one sample. The `nodes` run and the `weights`
    read are for the whole batch."""

    macs: float = 0
    values: float = 0
    nodes: float = 0
    weights: float = 0

    def plus(self, other: "Work") -> "Work":
        return Work(*map(sum, zip(self, other, strict=True)))
