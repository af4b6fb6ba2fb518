"""For `--target cpu`: the plan that is fastest on this machine, of those that are close enough."""

from collections.abc import Set
from typing import NamedTuple

from convspec.compiler.quantise.choice import Int8Plan
from convspec.compiler.quantise.costs import Costs
from convspec.compiler.quantise.forms import is_repetition, other_form
from convspec.compiler.quantise.layers import FusedLayer
from convspec.compiler.quantise.lowering import lower_plan
from convspec.compiler.quantise.samples import Arrays
from convspec.compiler.quantise.search import Search
from convspec.compiler.tuning.search.cache import Cache, structure
from convspec.compiler.tuning.search.racing import Racetrack, Trial
from convspec.support.progress import progress_bar

#: What a change between int8 and float costs is hard to time alone, so several guesses race.
_CONVERSIONS = (1, 0.3, 3)


class Tuned(NamedTuple):
    """`reformed` are the layers that take their other form. An empty plan is the float model."""

    plan: Int8Plan
    reformed: Set[FusedLayer] = frozenset()


def fastest_plan(search: Search, portable: Int8Plan, feeds: Arrays, tolerance: float) -> Tuned:
    layers = search.calibration.layers

    def numbers(chosen: Set[FusedLayer]) -> list[int]:
        return [number for number, layer in enumerate(layers) if layer in chosen]

    cache = Cache("int8", structure(search.calibration.graph), numbers(portable), search.options)
    if entry := cache.read():
        tuned = Tuned(*(frozenset(layers[number] for number in each) for each in entry))
        if not tuned.plan or search.verdict(tuned.plan).distance <= tolerance:
            return tuned
    tuned = _race(search, portable, feeds, tolerance)
    cache.write([*map(numbers, tuned)])
    return tuned


def _race(search: Search, portable: Int8Plan, feeds: Arrays, tolerance: float) -> Tuned:
    calibration, options = search.calibration, search.options
    track = Racetrack(feeds, options.threads, options.progress)

    def trial(plan: Int8Plan, reformed: Set[FusedLayer] = frozenset()) -> Trial:
        return track.trial(*lower_plan(calibration, plan, options.opset, options.batch, reformed))

    capable = [layer for layer in calibration.layers if layer.kind != "float"]
    in_float, seconds = trial(frozenset()), trial(frozenset(capable)).by_cause
    reformed = {
        layer
        for layer in capable
        if is_repetition(layer)
        or (layer.kind == "filter" and other_form(layer, calibration.rounded(layer)[0]))
    }
    if reformed:
        others = trial(frozenset(capable), reformed).by_cause
        reformed = {layer for layer in reformed if others.get(layer, 0) < seconds.get(layer, 0)}
        seconds |= {layer: others.get(layer, 0) for layer in reformed}
    savings = {layer: in_float.by_cause.get(layer, 0) - seconds.get(layer, 0) for layer in capable}
    best, champion, tried = portable, trial(portable, reformed), {portable}
    for conversion in progress_bar(_CONVERSIONS, "tuning", "round", options.progress):
        costs = Costs(savings, conversion)
        plan = search.within_tolerance(search.chooser.fastest(costs), costs, tolerance)
        if plan and plan not in tried:
            tried.add(plan)
            if track.is_faster(challenger := trial(plan, reformed), champion):
                best, champion = plan, challenger
    return Tuned(best, reformed & best) if track.confirm(champion, in_float) else Tuned(frozenset())
