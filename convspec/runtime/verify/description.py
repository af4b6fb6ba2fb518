"""What one of our files says of itself, held against what the spec says."""

from collections.abc import Iterator, Mapping
from typing import Any

from convspec.data.port import Port
from convspec.diagnostics import Diagnostic, SpecError
from convspec.diagnostics.wording import count, listing, quoted
from convspec.runtime.signature import Signature
from convspec.runtime.verify.io_mapping import IOMapping
from convspec.tasks.base import Task

_AGAIN = "compile it again; if it was compiled with `--{}`, give `verify` the same"
#: The fits that each of these keys of `image` bears on.
_USED_BY = {
    "crop_fraction": ("crop",),
    "interpolation": ("crop", "stretch", "letterbox"),
    "fill": ("letterbox",),
}


def compare_descriptions(
    spec: Signature, model: Signature, mapping: IOMapping, states_both_ends: bool
) -> list[str]:
    """Lines to print. Raises where the two disagree. A model that does not state both ends, as
    those of release 0.1 do not, is held to its labels alone."""
    faults: list[Diagnostic] = []
    compared, notes = set(), []
    for ours, theirs in mapping.outputs.items():
        stated, stored = spec.outputs[ours], model.outputs[theirs]
        if stated.labels and stored.labels:
            compared.add("labels")
            faults += _label_faults(ours, stated, stored)
        elif stated.labels or stored.labels:
            side = "spec" if stated.labels else "model"
            notes.append(f"note: only the {side} has labels for {quoted(ours)}")
        if not states_both_ends or "stated" not in (stated.basis, stored.basis):
            continue
        if stated.basis == "shape" and not model.pipeline:
            notes.append(f"note: only the model has a task for {quoted(ours)}: {stored.kind}")
        else:
            compared.add("tasks")
            faults += _faults(ours, _of_task(stated), _of_task(stored))
    for ours, theirs in mapping.inputs.items() if states_both_ends and not model.pipeline else ():
        said = [_of_input(each, model) for each in (spec.inputs[ours], model.inputs[theirs])]
        compared.update(["preprocessing"] if any(said) else [])
        faults += _faults(ours, *said)
    if faults:
        raise SpecError(faults)
    agreed = [f"ok: it has the spec's {listing(sorted(compared))}"] if compared else []
    return agreed + notes


def _label_faults(name: str, stated: Task[Any], stored: Task[Any]) -> Iterator[Diagnostic]:
    # A pipeline's binary classifier has a label for each class, where the spec may have one.
    classes = range(max(len(stated.labels), len(stored.labels)))
    if wrong := [index for index in classes if stated.label(index) != stored.label(index)]:
        is_order = sorted(stated.labels) == sorted(stored.labels)
        how = "are in another order" if is_order else "are not the spec's"
        note = (
            f"class {wrong[0]} is {quoted(stored.label(wrong[0]))} in the model, and "
            f"{quoted(stated.label(wrong[0]))} in the spec; {count(len(wrong), 'label')} in all"
        )
        message = f"the model's labels for {quoted(name)} {how}"
        yield Diagnostic("verify-failed", message, _AGAIN.format("labels"), notes=(note,))


def _of_task(task: Task[Any]) -> dict[str, Any]:
    return {"task": task.kind, **task.options.model_dump()}


def _of_input(port: Port, signature: Signature) -> dict[str, Any]:
    """What bears on how a file is fed, with the defaults filled in."""
    said: dict[str, Any] = {}
    if port.image:
        fit = signature.fit_of(port)
        said = {"fit": fit, "range": port.range, "order": port.image.order}
        said |= {key: getattr(port.image, key) for key, fits in _USED_BY.items() if fit in fits}
    elif port.audio:
        said = {"rate": port.audio.rate, "fit": signature.fit_of(port)}
    return said


def _faults(name: str, stated: Mapping[str, Any], stored: Mapping[str, Any]) -> list[Diagnostic]:
    """Only the first, since the later keys depend on it."""
    for key in stated:
        if key in stored and stated[key] != stored[key]:
            message = (
                f"the model's `{key}` for {quoted(name)} is {stored[key]}, and the spec's is "
                f"{stated[key]}"
            )
            flag = key.replace("_", "-") if "task" not in stated else "task"
            return [Diagnostic("verify-failed", message, _AGAIN.format(flag))]
    return []
