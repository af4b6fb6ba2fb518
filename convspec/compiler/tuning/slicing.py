"""Running part of a network on slices of the batch, one after another.

A large batch of large maps does not fit the cache, and Winograd's sums pass over it many times.
The slices are independent branches until they are joined, so the runtime finishes each in turn.
"""

from functools import partial
from typing import Any

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.steps import Step
from convspec.compiler.tuning.form import IN_CACHE, Form, Sliced, Work
from convspec.support.arrays import Weights

SUFFIX = ", by slices of the batch"
_MOST_SLICES = 8
_CACHE_BYTES = 2**24


def count_slices(step: Step, batch: int) -> int:
    """1 if the step's tensors fit the cache as they are."""
    if 4 * batch * max(node.size for node in (*step.inputs, step.node)) <= _CACHE_BYTES:
        return 1
    return max(each for each in range(1, _MOST_SLICES + 1) if batch % each == 0)


def sliced(form: Form, slices: int) -> Form:
    macs, values, nodes, weights = form.work
    work = Work(macs, values * IN_CACHE, (nodes or 1) * slices, weights * slices)
    reads, writes = Sliced(form.reads, slices), Sliced(form.writes, slices)
    lower = partial(_lower, form)
    return form._replace(
        name=form.name + SUFFIX, reads=reads, writes=writes, work=work, lower=lower
    )


def _lower(form: Form, emit: Emitter, step: Step, inputs: list[Any], weights: Weights) -> list[Any]:
    return [form.apply(emit, step, list(each), weights) for each in zip(*inputs, strict=True)]
