"""What a form or a conversion has to do, from which its time is estimated."""

from typing import NamedTuple

#: A first guess at what a pass over values costs within the cache, against one outside it.
IN_CACHE = 0.85


class Work(NamedTuple):
    """`macs` and the `values` passed over are for one sample. The `nodes` run and the `weights`
    read are for the whole batch."""

    macs: float = 0
    values: float = 0
    nodes: float = 0
    weights: float = 0

    def plus(self, other: "Work") -> "Work":
        return Work(*map(sum, zip(self, other, strict=True)))
