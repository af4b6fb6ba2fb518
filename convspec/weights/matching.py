"""Matching saved tensors to a graph's parameters. All that is wrong is reported together."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from convspec.analysis import sizes
from convspec.arithmetic.rule import describe
from convspec.arithmetic.size import Condition, Size
from convspec.diagnostics import Diagnostic, SpecError, error
from convspec.diagnostics.wording import choices, count, did_you_mean, quoted, shape_text
from convspec.graph import Graph, Node, Parameter, ops
from convspec.support.arrays import Array
from convspec.weights.reading import to_numpy

_PREFIX = re.compile(r"(module|model|_orig_mod)\.")
_MOST_SHAPES_LISTED = 8


def match(
    graph: Graph, saved: Mapping[str, Any], origin: str, skip: Sequence[str] = ()
) -> dict[str, Array]:
    """Each parameter as a float32 array. Layers under a path in `skip` are passed over."""
    skipped = _skipped_prefixes(graph, skip)
    wanted = {each.name: each for each in graph.owners if not each.name.startswith(skipped)}
    saved = _under_our_names(graph, saved, wanted)
    arrays: dict[str, Array] = {}
    misshapen, problems = [], []
    for name, parameter in wanted.items():
        if name not in saved:
            continue
        array = _as_float32(saved[name])
        if array is not None and _without_trailing_ones(array.shape) != _without_trailing_ones(
            parameter.shape
        ):
            misshapen.append(_misshapen(graph, parameter, array.shape, origin))
        elif fault := _fault(parameter, array):
            problems.append(
                graph.owners[parameter].scope.locate(
                    Diagnostic("bad-weights", f"{quoted(name, 200)} in {origin} {fault}")
                )
            )
        elif array is not None:
            arrays[name] = array.reshape(parameter.shape)
    extra = [name for name in saved if name not in wanted and not name.startswith(skipped)]
    unexpected = [name for name in extra if not _is_spare(graph, name, saved)]
    missing = [parameter for name, parameter in wanted.items() if name not in saved]
    if len(misshapen) > _MOST_SHAPES_LISTED:
        names = choices((each.layer or "" for each in misshapen[_MOST_SHAPES_LISTED:]), "and")
        last = misshapen[_MOST_SHAPES_LISTED - 1]
        misshapen[_MOST_SHAPES_LISTED - 1 :] = [
            last._replace(notes=(*last.notes, f"shapes also differ in {names}"))
        ]
    if (
        problems := _unmatched(graph, missing, unexpected, origin)
        + misshapen
        + problems[:_MOST_SHAPES_LISTED]
    ):
        raise SpecError(problems)
    return arrays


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


def _under_our_names(
    graph: Graph, saved: Mapping[str, Any], wanted: Mapping[str, Parameter]
) -> dict[str, Any]:
    """Without the prefixes that PyTorch's wrappers add, unless the spec's names have them too."""
    tensors = {
        name.replace("._orig_mod.", "."): value
        for name, value in saved.items()
        if name.rpartition(".")[2] != "num_batches_tracked"
    }
    candidates = [tensors]
    while tensors and all(map(_PREFIX.match, tensors)):
        tensors = {name.partition(".")[2]: value for name, value in tensors.items()}
        candidates.append(tensors)
    tensors = max(candidates, key=lambda each: len(each.keys() & wanted.keys()))
    for node in graph.nodes:
        if isinstance(node.op, ops.ChannelScale) and node.scope.path in tensors:
            tensors.setdefault(f"{node.scope.path}.weight", tensors.pop(node.scope.path))
    for alias, parameter in graph.spare.items():
        if alias in tensors and parameter.name in wanted:
            tensors.setdefault(parameter.name, tensors[alias])
    return tensors


def _is_spare(graph: Graph, name: str, saved: Mapping[str, Any]) -> bool:
    """A tensor of a layer that was cut away, or a second, equal copy of a shared one."""
    parameter = graph.spare.get(name) or graph.spare.get(f"{name}.weight")
    if parameter is None or parameter not in graph.owners:
        return parameter is not None
    return np.array_equal(to_numpy(saved[name]), to_numpy(saved.get(parameter.name)))


def _as_float32(value: Any) -> Array | None:
    try:
        array = np.asarray(to_numpy(value))
        with np.errstate(over="ignore"):
            return (
                array.astype(np.float32, copy=False)
                if array.dtype.kind in "fiV" and array.dtype != np.int8
                else None
            )
    except (TypeError, ValueError, RuntimeError):
        return None


def _fault(parameter: Parameter, array: Array | None) -> str | None:
    if array is None:
        return "is not a tensor of real numbers; quantised weights cannot be read"
    if not np.isfinite(array).all():
        return "holds NaN or infinite values"
    return "holds a negative variance" if parameter.role == "variance" and array.min() < 0 else None


def _without_trailing_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    while shape[-1:] == (1,):
        shape = shape[:-1]
    return shape


def _unmatched(
    graph: Graph, missing: list[Parameter], unexpected: list[str], origin: str
) -> list[Diagnostic]:
    problems = []
    if missing:
        message = (
            f"{origin} lacks {count(len(missing), 'tensor')} of this network's "
            f"{len(graph.owners):,}"
        )
        notes = (f"missing: {_names(each.name for each in missing)}",)
        help = (
            "a tensor is named by its layer's path, so give each layer the `name` that it has in "
            "the file"
        )
        if all(each.role == "bias" for each in missing):
            help = "if these layers were trained without a bias, give them `bias: false`"
        problems.append(
            graph.owners[missing[0]].scope.locate(
                Diagnostic("weights-mismatch", message, help, notes=notes)
            )
        )
    if unexpected:
        message = f"{origin} has {count(len(unexpected), 'tensor')} that no layer uses"
        problems.append(
            Diagnostic("weights-mismatch", message, notes=(f"unexpected: {_names(unexpected)}",))
        )
    return problems


def _names(names: Iterable[str]) -> str:
    return choices(names, "and", most=12)


def _misshapen(
    graph: Graph, parameter: Parameter, shape: tuple[int, ...], origin: str
) -> Diagnostic:
    node = graph.owners[parameter]
    message = (
        f"{quoted(parameter.name, 200)} is {shape_text(shape)} in {origin}, but this layer needs "
        f"{shape_text(parameter.shape)}"
    )
    help = None
    if (
        isinstance(node.op, ops.Linear | ops.Conv)
        and parameter.role == "kernel"
        and len(shape) == len(parameter.shape)
    ):
        if shape[1:] == parameter.shape[1:]:
            help = (
                f"it was trained with {shape[0]} outputs; for a new head, use "
                f"`to_torch(weights=…, skip=[{node.scope.path!r}])`"
            )
        elif shape[::-1] == parameter.shape or (*shape[:-3:-1], *shape[:-2]) == parameter.shape:
            help = "this looks like Keras's layout; weights are [out, in, …], as in PyTorch"
        elif isinstance(node.op, ops.Linear):
            help = _trained_sizes(graph, node, shape[1])
    return node.scope.locate(Diagnostic("weights-mismatch", message, help))


def _trained_sizes(graph: Graph, linear: Node, features: int) -> str | None:
    """The inputs, with all axes alike, that would flatten to this many features."""
    flat = linear.inputs[0]
    while flat.inputs and flat.dims is flat.inputs[0].dims:
        flat = flat.inputs[0]
    if not isinstance(flat.op, ops.Flatten) or not (spatial := flat.inputs[0].spatial):
        return None
    channels = flat.inputs[0].shape[0]
    side = round((features / channels) ** (1 / len(spatial)))
    if channels * side ** len(spatial) != features or not all(size.formulas for size in spatial):
        return None
    conditions = [each for each in sizes.conditions_of(graph.nodes) if not each.keeps_shape]
    conditions += [Condition(size, Size(side), 0, 0) for size in spatial]
    rules = []
    for size in spatial:
        axis = size.formulas[0].axis
        own = [
            each
            for each in conditions
            if any(f.axis == axis for f in each.left.formulas + each.right.formulas)
        ]
        rules.append(describe(sizes.solve(own, axis)))
    return (
        None
        if "none" in rules
        else f"this linear layer was trained for inputs of {' by '.join(dict.fromkeys(rules))}"
    )
