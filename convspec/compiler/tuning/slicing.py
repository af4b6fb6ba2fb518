"""Running part of a network on slices of the batch, one after another.

A large batch of large maps does not fit the cache, and Winograd's sums pass over it many times.
The slices are independent branches until they are joined, so the runtime finishes each in turn.
"""

from functools import partial
from typing import Any

from convspec.compiler.tuning.form import Form, NodeToLower, Sliced
from convspec.compiler.tuning.work import IN_CACHE, Work
from convspec.graph import Node

_MOST_SLICES = 8
_CACHE_BYTES = 2**24


def count_slices(node: Node, batch: int) -> int:
    """1 if the node's tensors fit the cache as they are."""
    if 4 * batch * max(each.size for each in (*node.inputs, node)) <= _CACHE_BYTES:
        return 1
    return max(each for each in range(1, _MOST_SLICES + 1) if batch % each == 0)


def sliced(form: Form, slices: int) -> Form:
    macs, values, nodes, weights = form.work
    work = Work(macs, values * IN_CACHE, (nodes or 1) * slices, weights * slices)
    reads, writes = Sliced(form.reads, slices), Sliced(form.writes, slices)
    lower = partial(_lower, form)
    return form._replace(reads=reads, writes=writes, work=work, lower=lower)


def _lower(form: Form, given: NodeToLower) -> list[Any]:
    slices = zip(*given.inputs, strict=True)
    return [form.apply(given._replace(inputs=list(each))) for each in slices]
