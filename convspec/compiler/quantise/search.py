"""Keeping layers in float until the model's answers are close enough to the float model's."""

from collections.abc import Sequence
from functools import cached_property
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from convspec.compiler.options import Options
from convspec.compiler.quantise.calibration import Calibration
from convspec.compiler.quantise.choice import Chooser, Int8Plan
from convspec.compiler.quantise.costs import Costs
from convspec.compiler.quantise.harm import Harm, measure_harm, probed_samples
from convspec.compiler.quantise.lowering import lower_plan
from convspec.compiler.quantise.samples import Arrays
from convspec.compiler.quantise.stepper import Stepper, in_parallel
from convspec.runtime.loading import engine_for
from convspec.runtime.signature import Signature
from convspec.support.progress import progress_bar

#: Each attempt aims at this share of the tolerance, and leaves at most this share of the harm.
_AIM, _MOST_LEFT = 0.9, 0.7
_MOST_ATTEMPTS = 12
#: More would mostly find a plan that is lucky on the held-out samples.
_STEPS_BACK = 2


class Verdict(NamedTuple):
    distance: float
    agreement: float


class Search:
    """Every verdict comes from running the real model on the held-out samples."""

    def __init__(
        self,
        calibration: Calibration,
        stepper: Stepper,
        held_out: Sequence[Arrays],
        signature: Signature,
        options: Options,
    ) -> None:
        self.calibration, self.stepper, self.held_out = calibration, stepper, held_out
        self.signature, self.options = signature, options
        self.chooser = Chooser(calibration.graph, calibration.layers)
        self.expected = list(in_parallel(stepper, held_out, options.threads))
        self.verdicts: dict[Int8Plan, Verdict] = {}

    @cached_property
    def harm(self) -> Harm:
        samples = probed_samples(self.calibration.layers, self.held_out)
        shown = progress_bar(samples, "weighing layers", "sample", self.options.progress)
        return measure_harm(self.calibration, self.stepper, shown, self.options.threads)

    def verdict(self, plan: Int8Plan) -> Verdict:
        if plan not in self.verdicts:
            model, _ = lower_plan(self.calibration, plan, self.options.opset, None)
            samples = progress_bar(self.held_out, "checking", "sample", self.options.progress)
            actual = in_parallel(engine_for(model, threads=1), samples, self.options.threads)
            distance, agreement = np.mean([*map(self._compare, self.expected, actual)], 0)
            self.verdicts[plan] = Verdict(float(np.nan_to_num(distance, nan=1)), float(agreement))
        return self.verdicts[plan]

    def _compare(self, *outputs: Arrays) -> tuple[float, float]:
        return self.signature.compare(
            *({name: x[0] for name, x in each.items()} for each in outputs)
        )

    def most_in_int8(self, costs: Costs) -> Int8Plan:
        """Every layer with weights, and whatever else is then faster."""
        forced = {layer: 1.0 for layer in costs.savings if layer.node.macs}
        return self.chooser.fastest(costs._replace(savings={**costs.savings, **forced}))

    def within_tolerance(self, plan: Int8Plan, costs: Costs, tolerance: float) -> Int8Plan | None:
        """The plan, or else the fastest that is found to be close enough. The distance is taken to
        grow as the square root of the harm."""
        limit = missed = inf
        for _ in range(_MOST_ATTEMPTS):
            if not has_weights(plan):
                break
            distance = self.verdict(plan).distance
            if distance <= tolerance:
                if missed == inf:
                    return plan
                return self._stepped_back(plan, limit, missed, costs, tolerance)
            share = min((_AIM * tolerance / distance) ** 2, _MOST_LEFT)
            missed = min(self.chooser.harm_of(plan, self.harm), limit)
            limit = share * missed
            plan = self.chooser.fastest_within(costs, self.harm, limit)
        return None

    def _stepped_back(
        self, plan: Int8Plan, met: float, missed: float, costs: Costs, tolerance: float
    ) -> Int8Plan:
        """An attempt may keep far more in float than is needed. So limits of harm are tried between
        the one that met the tolerance and the last that missed it."""
        for _ in range(_STEPS_BACK):
            limit = sqrt(met * missed)
            faster = self.chooser.fastest_within(costs, self.harm, limit)
            if has_weights(faster) and self.verdict(faster).distance <= tolerance:
                plan, met = faster, limit
            else:
                missed = limit
        return plan


def has_weights(plan: Int8Plan) -> bool:
    return any(layer.node.macs for layer in plan)
