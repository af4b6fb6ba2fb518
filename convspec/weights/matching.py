"""Matching saved tensors to a graph's parameters. All that is wrong is reported together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convspec.diagnostics import Diagnostic, SpecError, error
from convspec.diagnostics.wording import choices, did_you_mean, quoted
from convspec.graph import Graph, Parameter, Scope, ops
from convspec.language.checkpoint import Checkpoint
from convspec.support.arrays import Array
from convspec.weights.naming import Namer, Tensors
from convspec.weights.sets import only_set
from convspec.weights.tensors import UnusableError, fits, same_values, shape_of, values_for

_MOST_LISTED = 8


def match(
    graph: Graph,
    contents: Any,
    origin: str,
    checkpoint: Checkpoint | None = None,
    skip: Sequence[str] | None = None,
) -> dict[str, Array]:
    """Each parameter as a float32 array, from the `contents` of the file that `origin` names.

    With `skip`, the network is about to be trained, and some layers may go without: those under
    its paths, and those outside a layer that the checkpoint's `prefix` loads it into.
    """
    namer = Namer(graph, checkpoint or Checkpoint(), origin)
    chosen = only_set(contents, checkpoint.key if checkpoint else None, namer)
    saved, layer = namer.named(chosen)
    if namer.prefix and not saved:
        namer.refuse_prefix(chosen)
    skipped = _skipped_prefixes(graph, skip or ())
    part = f"{layer}." if layer and skip is not None else ""
    saved = {name: value for name, value in saved.items() if not name.startswith(skipped)}
    saved = stated_in_spec(graph) | saved
    wanted = [
        each
        for each in graph.owners
        if each.name.startswith(part) and not each.name.startswith(skipped)
    ]
    missing = [each for each in wanted if each.name not in saved]
    extra = [name for name in saved if name not in namer.shapes]
    unexpected = [
        name for name in _not_past_an_end(graph, extra) if not _is_spare(graph, name, saved)
    ]
    arrays, misfits, unusable = _arrays(namer, [x for x in wanted if x.name in saved], saved)
    if not (missing or unexpected or misfits or unusable):
        return arrays
    from convspec.weights import advice

    misshapen = [advice.misshapen(graph, x, shape_of(saved[x.name]), origin) for x in misfits]
    problems = advice.unmatched(namer, saved, missing, unexpected)
    problems += _first(misshapen, "shapes also differ in") + _first(unusable, "see also")
    raise SpecError(problems)


def stated_in_spec(graph: Graph) -> dict[str, Array]:
    """The constants that are never trained and start at a number, which a file may leave out."""
    return {
        each.name: np.full(each.shape, each.init, np.float32)
        for each in graph.owners
        if each.role == "buffer" and isinstance(each.init, int | float)
    }


def _arrays(
    namer: Namer, parameters: list[Parameter], saved: Tensors
) -> tuple[dict[str, Array], list[Parameter], list[Diagnostic]]:
    """The sound arrays, the parameters that were saved in another shape, and the other faults."""
    arrays: dict[str, Array] = {}
    misfits, unusable = [], []
    for parameter in parameters:
        node, value = namer.graph.owners[parameter], saved[parameter.name]
        try:
            if fits(value, parameter.shape):
                transposed = isinstance(node.op, ops.ConvTranspose)
                arrays[parameter.name] = values_for(parameter, value, transposed)
            elif hasattr(value, "shape") or isinstance(value, list):
                misfits.append(parameter)
            else:
                raise UnusableError("is not a tensor; in a PyTorch file, a NumPy array is not read")
        except UnusableError as fault:
            message = f"{quoted(parameter.name, 200)} in {namer.origin} {fault}"
            unusable.append(node.scope.locate(Diagnostic("bad-weights", message)))
    return arrays, misfits, unusable


def _first(problems: list[Diagnostic], lead_in: str) -> list[Diagnostic]:
    """The first few, the last of which names the layers of the rest."""
    if len(problems) <= _MOST_LISTED:
        return problems
    *listed, last = problems[:_MOST_LISTED]
    layers = dict.fromkeys(each.layer or "" for each in problems[_MOST_LISTED:])
    return [*listed, last._replace(notes=(*last.notes, f"{lead_in} {choices(layers, 'and')}"))]


def _skipped_prefixes(graph: Graph, skip: Sequence[str]) -> tuple[str, ...]:
    paths = [scope.path for scope in graph.root.walk()] if skip else []
    for path in skip:
        if path not in paths:
            raise error(
                "unknown-name",
                f"there is no layer {quoted(path)} to skip",
                did_you_mean(path, paths),
            )
    return tuple(f"{path}." for path in skip)


def _not_past_an_end(graph: Graph, names: list[str]) -> list[str]:
    """Without the tensors of the layers that an `until` left out."""
    scopes = {scope.path: scope for scope in graph.root.walk()} if names else {}

    def holder(name: str) -> Scope:
        while name not in scopes:
            name = name.rpartition(".")[0]
        return scopes[name]

    return [name for name in names if not holder(name).ends_early]


def _is_spare(graph: Graph, name: str, saved: Tensors) -> bool:
    """A tensor of a layer that was cut away, or a second, equal copy of a shared one."""
    parameter = graph.spare.get(name) or graph.spare.get(f"{name}.weight")
    if parameter is None or parameter not in graph.owners:
        return parameter is not None
    return parameter.name not in saved or same_values(saved[name], saved[parameter.name])
