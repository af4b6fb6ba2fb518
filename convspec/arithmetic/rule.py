"""A set of sizes, in words."""

from itertools import pairwise

from convspec.arithmetic.sizeset import Run, SizeSet


def describe(sizes: SizeSet) -> str:
    """For example "97 to 112", "16, 32, 48, …" or "188 + 16j", where j is 0, 1, 2, …"""
    if sizes.empty:
        return "none"
    if sizes.gapless:
        tail = ["any size" if sizes.start == 1 else f"{sizes.start} or more"]
    elif sizes.cycle == ((sizes.period, sizes.period + 1),):
        tail = [f"{sizes.period}, {2 * sizes.period}, {3 * sizes.period}, …"]
    else:
        tail = [f"{_run(run, '({} to {})')} + {sizes.period}j" for run in sizes.cycle]
    return ", or ".join(_head(sizes.head) + tail)


def _head(runs: tuple[Run, ...]) -> list[str]:
    steps = {(after[0] - before[0], after[1] - before[1]) for before, after in pairwise(runs)}
    if len(runs) > 4 and len(steps) == 1 and len(step := set(steps.pop())) == 1:
        return [f"{_run(runs[0], '({} to {})')} + {step.pop()}j up to {runs[-1][1] - 1}"]
    return [_run(run, "{} to {}") for run in runs]


def _run(run: Run, template: str) -> str:
    start, stop = run
    return str(start) if stop == start + 1 else template.format(start, stop - 1)
