"""The quantiser's stages, in order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from convspec.backends.onnx.model import Model
from convspec.compiler.options import Options
from convspec.compiler.portable import portable_model
from convspec.compiler.quantise.calibration import Calibration
from convspec.compiler.quantise.choice import Int8Plan
from convspec.compiler.quantise.costs import estimated_costs
from convspec.compiler.quantise.layers import layers_of
from convspec.compiler.quantise.lowering import lower_plan
from convspec.compiler.quantise.reading import sample_reader
from convspec.compiler.quantise.report import Quantisation, always_float, float_layers
from convspec.compiler.quantise.rewrites import Rewritten, faster_graphs
from convspec.compiler.quantise.samples import Samples
from convspec.compiler.quantise.search import Search
from convspec.compiler.quantise.statistics import Observer
from convspec.compiler.quantise.stepper import Stepper
from convspec.compiler.quantise.sums import sums_in_pairs
from convspec.compiler.quantise.timing import Tuned, fastest_plan
from convspec.compiler.quantise.whole_maps import whole_maps_as_linear
from convspec.compiler.quantise.widening import widen_depthwise
from convspec.diagnostics import error
from convspec.graph import Graph, Node
from convspec.runtime import int8_record
from convspec.runtime.int8_record import Int8Record, ProbeInput, ProbeOutput
from convspec.runtime.loading import engine_for
from convspec.runtime.profiling import timings
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array, Weights
from convspec.support.progress import progress_bar
from convspec.tasks.base import Task

#: The default tolerances. A box that comes or goes, or a raw number, moves the distance further
#: for the same loss of accuracy.
_FOR_ANSWERS, _FOR_BOXES_AND_NUMBERS = 0.02, 0.05
_RACE_SECONDS = 0.6


def quantised_model(
    graph: Graph,
    weights: Weights,
    signature: Signature,
    options: Options,
    note: Callable[[str], None],
) -> tuple[Model, Quantisation] | None:
    """None if the target is this processor, and int8 is no faster on it."""
    tolerance = options.tolerance or min(map(_default_tolerance, signature.outputs.values()))
    read = sample_reader(options.calibrate, signature, note, options.progress)
    prepared = widen_depthwise(*whole_maps_as_linear(sums_in_pairs(graph), weights))
    is_tuned = options.target == "cpu"
    candidates = faster_graphs(*prepared, options) if is_tuned else [Rewritten(*prepared, {})]
    for chosen in candidates:
        samples = Samples(graph, read())
        search = _calibrate(chosen.graph, chosen.weights, samples, signature, options)
        # A faster graph rounds more, and is not worth any layer in float.
        most = search.most_in_int8(estimated_costs(search.calibration.layers))
        if search.verdict(most).distance <= tolerance:
            break
    plan, reformed = Tuned(_portable_plan(search, tolerance))
    probe = {
        name: _probe_input(node, [each[name] for each in samples.fitted], options.batch or 1)
        for name, node in graph.inputs.items()
    }
    feeds = int8_record.probe_feeds(probe)
    if is_tuned:
        plan, reformed = fastest_plan(search, plan, feeds, tolerance)
    if not plan:
        note("int8 is no faster than float on this machine, so every layer is float32")
        return None
    layers, verdict = search.calibration.layers, search.verdict(plan)
    model, _ = lower_plan(search.calibration, plan, options.opset, options.batch, reformed)
    del search
    in_float = portable_model(graph, weights, options)
    engines = [engine_for(each, threads=options.threads) for each in (model, in_float)]
    seconds, float_seconds = timings(engines, feeds, _RACE_SECONDS)
    actual, expected = (engine(feeds) for engine in engines)
    record = Int8Record(
        tolerance,
        _short(verdict.distance),
        _short(verdict.agreement),
        len(samples.held_out),
        float_layers(layers, plan),
        probe,
        {name: _probe_output(actual[name], expected[name]) for name in expected},
    )
    helper.set_model_props(model.proto, record.metadata())
    report = Quantisation(
        distance=verdict.distance,
        agreement=verdict.agreement,
        tolerance=tolerance,
        samples=samples.distinct,
        held_out=record.held_out,
        float_layers=record.float_layers,
        rewritten=chosen.layers,
        always_float=always_float(layers),
        int8_share=sum(layer.node.macs for layer in plan)
        / sum(layer.node.macs for layer in layers),
        size=model.size,
        float_size=in_float.size,
        ms=1000 * seconds,
        float_ms=1000 * float_seconds,
        batch=options.batch or 1,
    )
    return model, report


def _default_tolerance(task: Task[Any]) -> float:
    is_guess = task.kind == "mask" and task.basis == "shape"
    return _FOR_BOXES_AND_NUMBERS if is_guess or task.kind in ("boxes", "values") else _FOR_ANSWERS


def _calibrate(
    graph: Graph, weights: Weights, samples: Samples, signature: Signature, options: Options
) -> Search:
    layers = layers_of(graph)
    if not any(layer.kind == "filter" and layer.node.macs for layer in layers):
        message = "this network has no convolution or linear layer that can run in int8"
        raise error("cannot-quantise", message, "compile it without `--precision int8`")
    stepper = Stepper(graph, weights, layers)
    observer = Observer(stepper, options.threads)
    observer.watch_extremes(samples.overflow())
    observer.watch_closely(samples.fitted, options.progress)
    calibration = Calibration(graph, weights, layers, observer.statistics)
    filters = [layer for layer in layers if layer.kind == "filter"]
    for layer in progress_bar(filters, "rounding", "layer", options.progress):
        calibration.rounded(layer)
    return Search(calibration, stepper, samples.held_out, signature, options)


def _portable_plan(search: Search, tolerance: float) -> Int8Plan:
    costs = estimated_costs(search.calibration.layers)
    start = search.most_in_int8(costs)
    # In a small network, no part may be worth its conversions. It still makes the file smaller.
    for each in (costs, costs._replace(conversion=0)):
        if plan := search.within_tolerance(start, each, tolerance):
            return plan
    closest = min(each.distance for each in search.verdicts.values())
    message = (
        f"no int8 model is within {tolerance:g} of the float model on the held-out samples; the "
        f"closest that was tried is at {closest:.2g}"
    )
    help = "raise `--tolerance`, calibrate on more samples, or compile without `--precision int8`"
    if any(task.basis == "shape" for task in search.signature.outputs.values()):
        help = f"state the `task`, so that answers are compared and not raw numbers; or {help}"
    raise error("cannot-quantise", message, help)


def _probe_input(node: Node, arrays: Sequence[Array], batch: int) -> ProbeInput:
    """Noise is harsher than real data, so it is kept to the middle of their values."""
    low, high = np.mean([np.quantile(each, [0.3, 0.7]) for each in arrays[:8]], 0)
    return ProbeInput([batch, *node.shape], node.dtype, _short(low), _short(high))


def _probe_output(actual: Array, expected: Array) -> ProbeOutput:
    return ProbeOutput(
        [_short(each, 7) for each in int8_record.spaced(expected)],
        _short(np.abs(expected).max()),
        _short(int8_record.rms_error(actual, expected)),
    )


def _short(number: float, digits: int = 3) -> float:
    return float(f"{number:.{digits}g}")
