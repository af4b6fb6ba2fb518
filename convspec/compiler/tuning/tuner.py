"""Finding the fastest plan by running it.

Each round plans with the prices so far, runs that whole model, and learns each action's time from
a profile, so that caches, cold weights and fusions are measured as they will be in use. The plan
that ran fastest is then raced against the portable model, and kept only if it wins.
"""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from convspec.analysis import memory
from convspec.backends.onnx.model import Model
from convspec.backends.onnx.steps import program
from convspec.compiler.options import Options
from convspec.compiler.tuning.form import Form, Layout
from convspec.compiler.tuning.lowering import Built, build
from convspec.compiler.tuning.planner import Plan, Planner, Prices, describe
from convspec.compiler.tuning.prices import PriceList, seconds_per_mac
from convspec.compiler.tuning.report import Tuning, choices
from convspec.compiler.tuning.search.cache import Cache
from convspec.compiler.tuning.steps import is_fixed, operands_of
from convspec.graph import Graph, Node
from convspec.runtime.comparing import TOLERANCE, difference
from convspec.runtime.engine import Engine
from convspec.runtime.loading import engine_for
from convspec.runtime.profiling import profile_path, time_by_cause, timings
from convspec.support.arrays import Array, Weights
from convspec.support.capacity import need_memory
from convspec.support.progress import progress_bar
from convspec.weights.initialise import random_inputs

#: One for each round. The early ones explore, and the last keeps to what has been measured.
_HOPES = (0.95, 0.9, 0.9, 0.9, 0.85, 0.85, 0.9, 0.95, 0.95, 1.2)
#: A round that finds nothing new to try scales its hope by this.
_BOLDER = 0.8
#: No round but the last starts after this long, or this many times the portable model's round.
_SECONDS, _ROUNDS = 30, 10
#: Well inside the promise, since real inputs round differently from the noise that is tried.
_MOST_ERROR = TOLERANCE / 4
#: A tuned model must win each of these races by this much, or the portable one is kept.
_RACES, _LEAST_GAIN = 3, 1.03
#: A virtual machine's cores can move apart, and each kernel can then take this much longer. A gain
#: that would not survive that has to hold for longer.
_WORST_HANDOVER, _MORE_RACES = 15e-6, 14
_CLOSE = 1.2
_MOST_GROWTH = 1.19
#: Loading a model takes more than linear time in its nodes.
_MOST_NODES = 30_000
#: Of the tax on nodes, in one round.
_MOST_DOUBLINGS = 16


#: A plan as the cache holds it.
_Key = tuple[tuple[int, str], ...]


class _Trial(NamedTuple):
    plan: Plan
    built: Built
    engine: Engine
    seconds: float
    error: float
    kernels: int


def tuned_model(graph: Graph, weights: Weights, options: Options) -> tuple[Model, Tuning]:
    return _Tuner(graph, weights, options).tune(options.progress)


class _Tuner:
    def __init__(self, graph: Graph, weights: Weights, options: Options) -> None:
        self.graph, self.weights, self.options = graph, weights, options
        self.threads = options.threads
        self.batch = options.batch or 1
        self.planner = Planner(program(graph), self.batch)
        self.direct = self.planner.direct
        self.portable = self._build(self.direct)
        self.feeds: Mapping[str, Array] = {}
        self.expected: Mapping[str, Array] = {}

    @cached_property
    def prices(self) -> PriceList:
        return PriceList(self.planner, self.batch, seconds_per_mac(self.threads))

    def tune(self, progress: bool) -> tuple[Model, Tuning]:
        if not any(step.node.macs and is_fixed(step) for step in self.planner.examples):
            return self.portable.model, Tuning(choices(self.direct))
        need_memory(
            12 * memory.weight_bytes(self.graph)
            + 6 * self.batch * memory.peak_activation_bytes(self.graph),
            "tuning",
        )
        self.feeds = random_inputs(self.graph, self.batch, np.random.default_rng(0))
        places = self.planner.places
        number = {place.step.result: place.number for place in places}
        structure = [
            (describe(step), [number[each] for each in step.inputs]) for _, step, *_ in places
        ]
        outputs = [number[node] for node in self.planner.outputs.values()]
        cache = Cache(structure, outputs, replace(self.options, progress=False))
        if (entry := cache.read()) and (recalled := self._recall(entry)):
            return recalled
        best, portable_seconds = self._search(progress)
        times = [1000 * portable_seconds, 1000 * best.seconds]
        cache.write({"plan": _key(best.plan), "times": times})
        return best.built.model, Tuning(
            choices(best.plan), times[0], times[1], self.batch, best.error
        )

    def _search(self, progress: bool) -> tuple[_Trial, float]:
        start = time.perf_counter()
        best = portable = self._try(self.direct, self.portable)
        deadline = start + max(_SECONDS, _ROUNDS * (time.perf_counter() - start))
        tried = {_key(self.direct)}
        for hope in progress_bar(_HOPES, "tuning", "round", progress):
            if time.perf_counter() > deadline and hope < 1:
                continue
            untried = self._next_plan(tried, hope)
            if not untried and hope < 1:
                untried = self._next_plan(tried, hope * _BOLDER)
            if not untried:
                continue
            plan, built = untried
            tried.add(_key(plan))
            trial = self._try(plan, built)
            if trial.error > _MOST_ERROR:
                self.prices.most_points = max(*(form.points - 1 for _, form in plan), 1)
            elif self._beats(trial, best):
                best = trial
            del trial
        if best is not portable and (times := self._raced(portable, best, progress)):
            return best._replace(seconds=times[1]), times[0]
        return portable, portable.seconds

    def _raced(self, portable: _Trial, best: _Trial, progress: bool) -> list[float] | None:
        """The two median times, unless a race is lost."""
        more_kernels = best.kernels - portable.kernels
        is_fragile = portable.seconds - best.seconds < more_kernels * _WORST_HANDOVER
        races = []
        for _ in progress_bar(
            range(_MORE_RACES if is_fragile else _RACES), "checking", "race", progress
        ):
            races.append(timings([portable.engine, best.engine], self.feeds, 0.8))
            if races[-1][0] <= _LEAST_GAIN * races[-1][1]:
                return None
        return [*map(median, zip(*races, strict=True))]

    def _beats(self, trial: _Trial, best: _Trial) -> bool:
        """A shared machine's speed drifts, so a close call is settled by a race."""
        if not 1 / _CLOSE < trial.seconds / best.seconds < _CLOSE:
            return trial.seconds < best.seconds
        theirs, ours = timings([best.engine, trial.engine], self.feeds, 0.3)
        return ours < theirs

    def _next_plan(self, tried: set[_Key], hope: float) -> tuple[Plan, Built] | None:
        """The cheapest plan whose file is not much larger than the portable one, if it is new."""
        self.prices.hope = hope
        most_nodes = _MOST_NODES + len(self.portable.causes)
        for _ in range(_MOST_DOUBLINGS):
            plan = self.planner.cheapest(Prices(self.prices.form, self.prices.conversion))
            if _key(plan) in tried:
                return None
            if sum(form.work.nodes for _, form in plan) <= most_nodes:
                built = self._build(plan)
                if (
                    len(built.causes) <= most_nodes
                    and built.model.size <= _MOST_GROWTH * self.portable.model.size
                ):
                    return plan, built
            self.prices.node_tax = 2 * self.prices.node_tax or 1e-6
        return None

    def _try(self, plan: Plan, built: Built) -> _Trial:
        with profile_path() as path:
            engine = engine_for(built.model, threads=self.threads, profile=path)
            outputs = engine(self.feeds)
            times, nodes = time_by_cause(
                engine, self.feeds, built.model.proto.graph.node, built.causes
            )
        self.expected = self.expected or outputs
        (seconds,) = timings([engine], self.feeds, 0.3)
        # Profiling adds about the same to every node.
        excess = (sum(times.values()) - seconds) / nodes.total()
        if excess > 0 and plan is not self.direct:
            times = {
                cause: max(each - excess * nodes[cause], each / 4) for cause, each in times.items()
            }
        scale = seconds / (sum(times.values()) or 1)
        self.prices.learn(
            plan,
            ((action, scale * times.get(index, 0)) for index, action in enumerate(built.actions)),
        )
        return _Trial(plan, built, engine, seconds, self._error(outputs), nodes.total())

    def _recall(self, entry: Any) -> tuple[Model, Tuning] | None:
        """A cached plan is still checked, since the weights may be different."""
        plan: Plan = []
        layouts: dict[Node, Layout] = {}
        for number, chosen in entry["plan"]:
            place = self.planner.places[number]
            forms = self.planner.forms(place.kind, tuple(map(layouts.get, operands_of(place.step))))
            if not (found := [form for form in forms if _name(form) == chosen]):
                return None
            plan.append((place, found[0]))
            layouts[place.step.result] = found[0].writes
        model, error = self.portable.model, 0.0
        if plan != self.direct:
            model = self._build(plan).model
            self.expected = engine_for(self.portable.model, threads=self.threads)(self.feeds)
            error = self._error(engine_for(model, threads=self.threads)(self.feeds))
        before, after = entry["times"]
        return (
            (model, Tuning(choices(plan), before, after, self.batch, error, True))
            if error <= _MOST_ERROR
            else None
        )

    def _build(self, plan: Plan) -> Built:
        return build(self.graph, self.planner, plan, self.weights, self.options)

    def _error(self, outputs: Mapping[str, Array]) -> float:
        return max(difference(outputs[name], value) for name, value in self.expected.items())


def _key(plan: Plan) -> _Key:
    return tuple((place.number, _name(form)) for place, form in plan)


def _name(form: Form) -> str:
    return f"{form.name} from {form.reads}"
