"""Finding the network's weights among all that a training checkpoint holds."""

from collections.abc import Iterator, Mapping
from typing import Any

from convspec.diagnostics import error
from convspec.weights.naming import TOP, Namer, Tensors

_DEEPEST = 8


def only_set(contents: Any, key: str | None, namer: Namer) -> Tensors:
    """The one set of tensors that suits the network, under the file's own names."""
    if not isinstance(contents, Mapping | list | tuple):
        message = f"weights are tensors by name, not a {type(contents).__name__}"
        raise error("bad-weights", message, "pass or save `model.state_dict()`")
    layers = {name.partition(".")[0] for name in namer.shapes}
    sets = {
        path or TOP: tensors
        for path, mapping in _mappings(contents, "", set())
        if (tensors := _tensors_of(mapping, layers, namer))
    }
    if key is None and not sets:
        if not namer.shapes:
            return {}
        message = f"{namer.origin} holds no tensors by name"
        raise error("bad-weights", message, "pass or save `model.state_dict()`")
    if key is not None or len(sets) > 1:
        from convspec.weights import picking

        sets = sets if key is None else picking.under_key(sets, str(key), namer.origin)
        if len(sets) > 1:
            return picking.only_fit(sets, namer)
    return next(iter(sets.values()))


def _mappings(value: Any, key: str, seen: set[int]) -> Iterator[tuple[str, Mapping[Any, Any]]]:
    """Every mapping or list in `value`. A pickle may hold one many times, or inside itself."""
    mapping = value if isinstance(value, Mapping) else dict(enumerate(value))
    yield key, mapping
    if id(value) in seen or key.count(".") > _DEEPEST:
        return
    seen.add(id(value))
    for name, inner in mapping.items():
        if isinstance(inner, Mapping | list | tuple) and not hasattr(inner, "shape"):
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
