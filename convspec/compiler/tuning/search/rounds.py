"""Finding the fastest plan by running plans.

Each round plans with the prices so far, runs that whole model, and learns each activity's time from
a profile, so that caches, cold weights and fusions are measured as they will be in use.
"""

import time
from collections.abc import Mapping

from convspec.compiler.options import Options
from convspec.compiler.tuning.lowering import Built, build
from convspec.compiler.tuning.search.planner import Plan, Planner, plan_key
from convspec.compiler.tuning.search.prices import PriceList, seconds_per_mac
from convspec.compiler.tuning.search.racing import Racetrack, Trial
from convspec.diagnostics import SpecError
from convspec.runtime.comparing import TOLERANCE, difference
from convspec.support.arrays import Array
from convspec.support.progress import progress_bar

#: Each round's `PriceList.untried_factor`. All but the last favour forms that have not run yet.
_UNTRIED_FACTORS = (0.95, 0.9, 0.9, 0.9, 0.85, 0.85, 0.9, 0.95, 0.95, 1.2)
#: A round whose plan was already tried plans again, with its factor times this.
_BOLDER = 0.8
#: Only the last round starts after this many seconds and this many times the first trial's.
_SECONDS, _TRIALS = 30, 10
#: Well inside the promise, since real inputs round differently from the noise that is tried.
MOST_ERROR = TOLERANCE / 4
#: The file's size, as a multiple of the portable one's.
_MOST_GROWTH = 1.19
#: Loading a model takes more than linear time in its nodes.
_MOST_EXTRA_NODES = 30_000
#: The first tax on bytes makes a file of twice the size look this share slower. A round doubles
#: the tax at most this many times.
_FIRST_TAX, _MOST_DOUBLINGS = 0.1, 16


def error_between(actual: Mapping[str, Array], expected: Mapping[str, Array]) -> float:
    return max(difference(actual[name], value) for name, value in expected.items())


class PlanSearch:
    """`portable` is the real portable model, which every plan has to agree with and to beat."""

    def __init__(
        self, planner: Planner, track: Racetrack, portable: Trial, options: Options
    ) -> None:
        self.planner, self.track, self.portable, self.options = planner, track, portable, options
        self.prices = PriceList(planner.workloads, planner.batch, seconds_per_mac(track.threads))
        self.tried: set[object] = set()

    def fastest(self) -> tuple[Plan, Trial]:
        """The direct plan and the portable model, unless another plan is right and faster."""
        start = time.perf_counter()
        plan, best = self.planner.direct, self.portable
        self._run(plan, build(self.planner, plan, self.options))
        deadline = start + max(_SECONDS, _TRIALS * (time.perf_counter() - start))
        for factor in progress_bar(_UNTRIED_FACTORS, "tuning", "round", self.options.progress):
            explores = factor < 1
            if explores and time.perf_counter() > deadline:
                continue
            candidate = self._untried(factor)
            if explores and not candidate:
                candidate = self._untried(factor * _BOLDER)
            if not candidate:
                continue
            try:
                trial = self._run(*candidate)
            except SpecError:
                # onnxruntime's own rewrites can break a valid model, and there are other plans.
                continue
            if error_between(trial.outputs, self.portable.outputs) > MOST_ERROR:
                self.prices.most_points = max(1, *(form.points - 1 for _, form in candidate[0]))
            elif self.track.is_faster(trial, best):
                plan, best = candidate[0], trial
            del trial  # Its engine can hold gigabytes.
        return plan, best

    def _untried(self, factor: float) -> tuple[Plan, Built] | None:
        """The cheapest plan whose file is small enough, unless it has been tried."""
        prices, portable = self.prices, self.portable
        prices.untried_factor = factor
        most_nodes = _MOST_EXTRA_NODES + len(portable.model.proto.graph.node)
        size, too_large = portable.model.size, None
        for _ in range(_MOST_DOUBLINGS):
            plan = self.planner.cheapest(prices.form, prices.conversion)
            if (key := plan_key(plan)) in self.tried:
                return None
            if key != too_large and sum(form.work.nodes for _, form in plan) <= most_nodes:
                built = build(self.planner, plan, self.options)
                if len(built.causes) <= most_nodes and built.model.size <= _MOST_GROWTH * size:
                    return plan, built
            too_large = key
            prices.byte_tax = 2 * prices.byte_tax or _FIRST_TAX * portable.seconds / size
        return None

    def _run(self, plan: Plan, built: Built) -> Trial:
        self.tried.add(plan_key(plan))
        trial = self.track.trial(built.model, built.causes)
        times = [trial.by_cause.get(index, 0) for index in range(len(built.activities))]
        self.prices.learn(plan, zip(built.activities, times, strict=True))
        return trial
