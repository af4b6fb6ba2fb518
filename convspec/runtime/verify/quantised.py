"""Quantised models, which no float limit fits. Ours record how far off they should be."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import count, listing, quoted, shape_text
from convspec.runtime.comparing import TOLERANCE
from convspec.runtime.int8_record import KEY, Int8Record, probe_feeds, rms_error, spaced
from convspec.runtime.signature import Signature
from convspec.runtime.verify.pairing import Pair, shape_fault
from convspec.runtime.verify.samples import Sampler, TestSample
from convspec.runtime.verify.sizes import dynamic_axes, other_sizes, shapes_at
from convspec.runtime.verify.verification import Verification, sizes_text
from convspec.support.arrays import Array

#: Processors round int8 alike but for ties, and the tolerance was met on other samples.
_LEEWAY = 1.5
_LEAST_ERROR = 0.01
#: The tolerance is for the mean, and one sample may be this many times as far off.
_WORST_SAMPLE = 10
#: No quantiser that is of any use loses this much.
_UNRELATED = 0.5


def compare_quantised(
    pair: Pair, seed: int, signature: Signature | None = None, data: Iterable[TestSample] = ()
) -> Verification:
    """`signature` has the tasks by which `data` is judged."""
    if KEY not in pair.model.metadata:
        raise _foreign(pair, seed, signature, data)
    try:
        record = Int8Record.of_metadata(pair.model.metadata)
        errors = _on_the_probe(pair, record)
    except (KeyError, TypeError, ValueError):
        raise error("bad-model", "the model's record of its quantisation is damaged") from None
    sampler = Sampler(pair.reference, seed)
    sizes = other_sizes(pair.graph, dynamic_axes(pair.graph)).telling
    sizes = [each for each in sizes if pair.takes(shapes_at(pair.graph, each))]
    for each in sizes:
        _both(pair, sampler.ordinary(each)._replace(where=f"at {sizes_text(each)}"))
    remarks = [
        "ok: the model is quantised to int8, from this spec and these weights",
        f"ok: on its own test input {_how_far(errors)}, as it was when it was compiled",
        f"note: on {count(record.held_out, 'sample')} held out of calibration, "
        f"{_measures(record.distance, record.agreement)}",
    ]
    if signature and (found := _on_data(pair, signature, data)):
        samples, distance, agreement = found
        said = f"on {count(samples, 'sample')} of the data, {_measures(distance, agreement)}"
        if distance > (_LEEWAY + _WORST_SAMPLE / samples) * record.tolerance:
            message = f"the quantised model is further off than its tolerance of {record.tolerance}"
            help = "calibrate on data like this, or compile with a lower `--tolerance`"
            raise error("verify-failed", message, help, notes=[said])
        remarks[-1] = f"ok: {said} (tolerance {record.tolerance})"
    return Verification(
        errors, record.tolerance, sizes=tuple(sizes), remarks=tuple(remarks), is_quantised=True
    )


def _on_the_probe(pair: Pair, record: Int8Record) -> dict[str, float]:
    """Random input lies outside the calibrated ranges, so the file holds an input of its own, a
    few of the float model's results for it, and its own error there."""
    probe, graph = probe_feeds(record.probe_inputs), pair.graph
    shapes = [array.shape[1:] for array in probe.values()]
    stored = list(record.probe_outputs.values())
    if len(stored) != len(graph.outputs) or not _takes(pair, shapes):
        message = f"the model takes {listing(map(shape_text, shapes))}, and the spec does not"
        raise error("verify-failed", message, "give the model's shape with `--input`")
    names = list(probe) if probe.keys() == graph.inputs.keys() else list(graph.inputs)
    expected, actual = _both(pair, TestSample(dict(zip(names, probe.values(), strict=True))))
    errors = {}
    for name, in_order in zip(graph.outputs, stored, strict=True):
        recorded, values = record.probe_outputs.get(name, in_order), spaced(expected[name])
        gap = np.abs(values - recorded.values).max() if len(values) == len(recorded.values) else 1e9
        if not gap <= 10 * TOLERANCE * recorded.largest + 1e-6:
            message = "the model is quantised, but not from this spec with these weights"
            note = f"the float model that it came from gave other values for {quoted(name)}"
            help = "compile it again; to find the layer, verify a float model of the same origin"
            raise error("verify-failed", message, help, notes=[note])
        errors[name] = rms_error(actual[name], expected[name])
        if not errors[name] <= _LEEWAY * recorded.error + _LEAST_ERROR:
            message = (
                f"the model is quantised, and {_how_far({name: errors[name]})}, where it was "
                f"{_percent(recorded.error)} when it was compiled"
            )
            help = "the file has been changed, or this processor computes int8 otherwise"
            raise error("verify-failed", message, help)
    return errors


def _takes(pair: Pair, shapes: list[tuple[int, ...]]) -> bool:
    """Whether the spec takes inputs of these shapes."""
    return len(shapes) == len(pair.graph.inputs) and all(
        len(shape) == len(node.dims)
        and all(
            each.dynamic or each.value == size for each, size in zip(node.dims, shape, strict=True)
        )
        for shape, node in zip(shapes, pair.graph.inputs.values(), strict=True)
    )


def _foreign(
    pair: Pair, seed: int, signature: Signature | None, data: Iterable[TestSample]
) -> SpecError:
    expected, actual = _both(pair, Sampler(pair.reference, seed).ordinary())
    errors = {name: rms_error(actual[name], value) for name, value in expected.items()}
    message = f"the model is quantised, so it cannot match a float reference: {_how_far(errors)}"
    notes = ["that is the root mean square error on random input, as a share of the output's own"]
    help = "verify the float model that it came from; `--data` measures this one on your own files"
    if signature and (found := _on_data(pair, signature, data)):
        notes.append(f"on {count(found[0], 'sample')} of the data, {_measures(*found[1:])}")
        help = "verify the float model that it came from; `eval` scores this one"
    elif max(errors.values()) > _UNRELATED:
        notes.append("it has other weights or layers, or was calibrated on quite other input")
    return error("verify-failed", message, help, notes=notes)


def _on_data(
    pair: Pair, signature: Signature, data: Iterable[TestSample]
) -> tuple[int, float, float] | None:
    """The number of samples, and their mean distance and agreement."""
    found = []
    for sample in data:
        sides = ({name: each[0] for name, each in side.items()} for side in _both(pair, sample))
        found.append(signature.compare(*sides))
    if not found:
        return None
    distances, agreements = zip(*found, strict=True)
    return len(found), fmean(distances), fmean(agreements)


def _both(pair: Pair, sample: TestSample) -> tuple[dict[str, Array], dict[str, Array]]:
    """The reference's outputs and the model's, which have the same shapes."""
    inputs = pair.stacked([sample])
    expected = pair.reference(inputs)
    actual = pair.outputs(inputs, expected)
    for name, value in expected.items():
        if fault := shape_fault(name, actual[name], value):
            raise error("verify-failed", f"{sample.where}, {fault}" if sample.where else fault)
    return expected, actual


def _how_far(errors: dict[str, float]) -> str:
    return listing(f"{quoted(name)} is {_percent(share)} off" for name, share in errors.items())


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:,.0%}"


def _measures(distance: float, agreement: float) -> str:
    return f"its distance is {distance:.2g}, and {agreement:.1%} of its answers agree"
