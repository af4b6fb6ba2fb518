"""The fastest model that agrees with the portable one: from the cache, or else by a search."""

from typing import Any

import numpy as np

from convspec.analysis import memory
from convspec.backends.onnx.model import Model
from convspec.compiler.options import Options
from convspec.compiler.portable import portable_model
from convspec.compiler.tuning.form import Layout
from convspec.compiler.tuning.geometry import is_fixed, tensors_read
from convspec.compiler.tuning.lowering import build
from convspec.compiler.tuning.report import Tuning, choices
from convspec.compiler.tuning.search.cache import Cache, structure
from convspec.compiler.tuning.search.planner import Plan, Planner, plan_key
from convspec.compiler.tuning.search.racing import Racetrack
from convspec.compiler.tuning.search.rounds import MOST_ERROR, PlanSearch, error_between
from convspec.graph import Graph, Node
from convspec.support.arrays import Weights
from convspec.support.capacity import need_memory
from convspec.support.machine import default_threads
from convspec.weights.initialise import random_inputs


def tuned_model(graph: Graph, weights: Weights, options: Options) -> tuple[Model, Tuning]:
    batch, threads = options.batch or 1, options.threads or default_threads()
    planner, portable = Planner(graph, weights, batch), portable_model(graph, weights, options)
    if not any(node.macs and is_fixed(node) for node in planner.workloads):
        return portable, Tuning(choices(planner.direct))
    activations = batch * memory.peak_activation_bytes(graph)
    need_memory(12 * memory.weight_bytes(graph) + 6 * activations, "tuning")
    feeds = random_inputs(graph, batch, np.random.default_rng(0))
    track = Racetrack(feeds, threads, options.progress)
    cache = Cache(structure(graph), options.precision, options.batch, options.opset, threads)
    if (entry := cache.read()) and (known := _recalled(entry, planner, track, portable, options)):
        return known

    baseline = track.trial(portable)
    plan, best = PlanSearch(planner, track, baseline, options).fastest()
    times = None if best is baseline else track.confirm(best, baseline)
    if not times:
        plan, best, times = planner.direct, baseline, (baseline.seconds, baseline.seconds)
    tuned_ms, portable_ms = (1000 * seconds for seconds in times)
    cache.write({"plan": plan_key(plan), "times": [portable_ms, tuned_ms]})
    error = error_between(best.outputs, baseline.outputs) if best is not baseline else 0
    return best.model, Tuning(choices(plan), portable_ms, tuned_ms, batch, error)


def _recalled(
    entry: Any, planner: Planner, track: Racetrack, portable: Model, options: Options
) -> tuple[Model, Tuning] | None:
    """A cached plan is checked again, since the weights may be different."""
    plan: Plan = []
    layouts: dict[Node, Layout] = {}
    for number, key in entry["plan"]:
        slot = planner.slots[number]
        forms = planner.forms(slot.workload, tuple(map(layouts.get, tensors_read(slot.node))))
        if not (form := next((form for form in forms if form.key == key), None)):
            return None
        plan.append((slot, form))
        layouts[slot.gives] = form.writes
    model, error = portable, 0.0
    if plan != planner.direct:
        model = build(planner, plan, options).model
        error = error_between(track.outputs(model), track.outputs(portable))
    portable_ms, tuned_ms = entry["times"]
    tuning = Tuning(choices(plan), portable_ms, tuned_ms, planner.batch, error, cached=True)
    return (model, tuning) if error <= MOST_ERROR else None
