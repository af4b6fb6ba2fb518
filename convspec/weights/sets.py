"""Finding the network's weights among all that a training checkpoint holds."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from convspec.diagnostics import error
from convspec.diagnostics.wording import choices, did_you_mean, quoted
from convspec.weights.advice import how_to_state
from convspec.weights.naming import Namer, Tensors
from convspec.weights.values import fits, same_values

#: The key of the tensors that lie at the top of a file.
_TOP = "."
_DEEPEST = 8


class _Candidate(NamedTuple):
    """`fitting` has the network's tensors that it holds, under any prefix, with their shapes."""

    key: str
    saved: Tensors
    fitting: Tensors
    unprefixed: int


def only_set(contents: Any, key: str | None, namer: Namer) -> Tensors:
    """The one set of tensors that suits the network, under the file's own names."""
    if not isinstance(contents, Mapping | list | tuple):
        message = f"weights are tensors by name, not a {type(contents).__name__}"
        raise error("bad-weights", message, "pass or save `model.state_dict()`")
    layers = {name.partition(".")[0] for name in namer.shapes}
    sets = {
        path or _TOP: tensors
        for path, mapping in _mappings(contents, "", set())
        if (tensors := _tensors_of(mapping, layers, namer))
    }
    if key is not None:
        sets = _under_key(sets, str(key), namer.origin)
    if len(sets) == 1:
        return next(iter(sets.values()))
    if not sets:
        if not namer.shapes:
            return {}
        message = f"{namer.origin} holds no tensors by name"
        raise error("bad-weights", message, "pass or save `model.state_dict()`")
    return _only_fit([_candidate(*each, namer) for each in sets.items()], namer)


def _mappings(value: Any, key: str, seen: set[int]) -> Iterator[tuple[str, Mapping[Any, Any]]]:
    """Every mapping inside `value`. A pickle may hold one object many times, or inside itself."""
    if isinstance(value, Mapping):
        yield key, value
    if id(value) in seen or key.count(".") > _DEEPEST:
        return
    seen.add(id(value))
    for name, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
        if isinstance(inner, Mapping | list | tuple):
            yield from _mappings(inner, f"{key}.{name}" if key else str(name), seen)


def _tensors_of(mapping: Mapping[Any, Any], layers: set[str], namer: Namer) -> Tensors:
    """A mapping's own tensors, with those of the parts that it saves under their layers' names."""
    entries = {str(name): value for name, value in mapping.items()}
    for layer in layers & entries.keys():
        if isinstance(entries[layer], Mapping):
            entries |= {f"{layer}.{name}": value for name, value in entries[layer].items()}
    return {
        name: value
        for name, value in entries.items()
        if hasattr(value, "shape") or name in namer.shapes
    }


def _under_key(sets: dict[str, Tensors], key: str, origin: str) -> dict[str, Tensors]:
    if key in sets:
        return {key: sets[key]}
    if inside := {each: sets[each] for each in sets if each.startswith(f"{key}.")}:
        return inside
    help = did_you_mean(key, sets) or f"it has tensors under {choices(sets, 'and', most=8)}"
    if any(name.startswith(f"{key}.") for tensors in sets.values() for name in tensors):
        help = f"it starts the names of tensors, so {how_to_state('prefix', key + '.')}"
    elif set(sets) <= {_TOP}:
        help = "it holds a single set of weights, so it needs no key"
    raise error("bad-weights", f"{origin} has no weights under the key {quoted(key)}", help)


def _candidate(key: str, saved: Tensors, namer: Namer) -> _Candidate:
    tensors, _ = namer.named(saved)
    prefix = next((each for each, _ in namer.prefixes(tensors).most_common(1)), "")
    fitting = {
        name: tensors[prefix + name]
        for name, shape in namer.shapes.items()
        if prefix + name in tensors and fits(tensors[prefix + name], shape)
    }
    return _Candidate(key, saved, fitting, namer.found_in(tensors))


def _only_fit(candidates: list[_Candidate], namer: Namer) -> Tensors:
    best = max(candidates, key=lambda each: (len(each.fitting), each.unprefixed, len(each.saved)))
    # An average of the weights is often saved without the running statistics.
    learned = best.fitting.keys() & {each.name for each in namer.graph.owners if each.learned}
    rivals = [
        each.key
        for each in candidates
        if each is best
        or (
            learned
            and learned <= each.fitting.keys()
            and not all(
                same_values(value, best.fitting.get(name)) for name, value in each.fitting.items()
            )
        )
    ]
    if len(rivals) > 1:
        message = f"{namer.origin} has different weights under {choices(rivals, 'and')}"
        raise error("bad-weights", message, f"to pick one, {how_to_state('key', rivals[-1])}")
    return best.saved
