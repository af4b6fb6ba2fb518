"""The work of a sum along each axis."""

from collections.abc import Sequence
from math import prod

from convspec.compiler.tuning.form import Work
from convspec.compiler.tuning.phases.lines import Stage


def work_of_stages(stages: Sequence[Stage], order: Sequence[int], channels: int) -> Work:
    """One stage for each axis, applied in this order."""
    lengths = [stage.lengths[: stage.inputs] for stage in stages]
    work = Work()
    for axis in order:
        others, passes = lengths[:axis] + lengths[axis + 1 :], stages[axis].passes
        values = channels * sum(passes) * prod(map(sum, others))
        work = work.plus(Work(values=values, nodes=len(passes) * prod(map(len, others))))
        lengths[axis] = stages[axis].result_lengths
    return work
