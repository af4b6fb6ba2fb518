"""What a rule offers."""

from typing import NamedTuple

from convspec.graph import Node


class Alternative(NamedTuple):
    """The last of `nodes` gives the same tensor as the last of `replaced`. Both are in an order in
    which they can run. The report adds `remark` to the layer's form."""

    replaced: tuple[Node, ...]
    nodes: tuple[Node, ...]
    remark: str
