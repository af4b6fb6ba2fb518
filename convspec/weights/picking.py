"""Picking one of a checkpoint's sets of tensors: by its key, or as the only one that fits."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from convspec.diagnostics import error
from convspec.diagnostics.wording import choices, did_you_mean, quoted
from convspec.weights.advice import how_to_state
from convspec.weights.naming import TOP, Namer, Tensors
from convspec.weights.tensors import fits, same_values, shape_of

_MOST_PREFIXES = 8
_AVERAGE = re.compile(r"(?i)(?<![a-z])(ema|swa|shadow)")


class _Candidate(NamedTuple):
    """`fitting` has the network's tensors that it holds, under any prefix, with their shapes."""

    key: str
    saved: Tensors
    fitting: Tensors
    merit: tuple[int, ...]


def under_key(sets: dict[str, Tensors], key: str, origin: str) -> dict[str, Tensors]:
    if key in sets:
        return {key: sets[key]}
    if inside := {each: sets[each] for each in sets if each.startswith(f"{key}.")}:
        return inside
    help = did_you_mean(key, sets) or f"it has tensors under {choices(sets, 'and', most=8)}"
    if any(name.startswith(f"{key}.") for tensors in sets.values() for name in tensors):
        help = f"it starts the names of tensors, so {how_to_state('prefix', key + '.')}"
    elif set(sets) <= {TOP}:
        help = "it holds a single set of weights, so it needs no key"
    raise error("bad-weights", f"{origin} has no weights under the key {quoted(key)}", help)


def only_fit(sets: dict[str, Tensors], namer: Namer) -> Tensors:
    # An optimiser holds a small set for each parameter, and matching them all would be slow.
    largest = max(map(len, sets.values()))
    least = min(largest, sum(each.learned for each in namer.graph.owners)) / 2
    large = {path: each for path, each in sets.items() if len(each) >= least}
    candidates = [each for item in large.items() for each in _candidates(*item, namer)]
    best = max(candidates, key=lambda each: each.merit)
    # An average of the weights is often saved without the running statistics.
    learned = best.fitting.keys() & {each.name for each in namer.graph.owners if each.learned}
    rivals = {each.key: each for each in candidates if learned and _is_rival(each, best, learned)}
    keys = [
        key for key in dict.fromkeys(each.key for each in candidates) if key in {*rivals, best.key}
    ]
    if len(keys) > 1:
        usable = [key for key in keys if key == best.key or learned <= rivals[key].fitting.keys()]
        notes = [
            f"those under {quoted(key)} lack the layers' names" for key in keys if key not in usable
        ]
        message = f"{namer.origin} has different weights under {choices(keys, 'and')}"
        help = f"to pick one, {how_to_state('key', usable[-1])}"
        raise error("bad-weights", message, help, notes=notes)
    return best.saved


def _candidates(key: str, saved: Tensors, namer: Namer) -> Iterator[_Candidate]:
    """One for each prefix that the most of the network's tensors follow."""
    tensors, _ = namer.named(saved)
    for prefix in namer.best_prefixes(tensors)[:_MOST_PREFIXES] or [""]:
        fitting = {
            name: tensors[prefix + name]
            for name, shape in namer.shapes.items()
            if prefix + name in tensors and fits(tensors[prefix + name], shape)
        }
        weights = sum(name.endswith("weight") for name in saved)
        yield _Candidate(key, saved, fitting, (len(fitting), namer.found_in(tensors), weights))


def _is_rival(other: _Candidate, best: _Candidate, learned: set[str]) -> bool:
    if learned <= other.fitting.keys():
        return not all(
            same_values(each, best.fitting.get(name)) for name, each in other.fitting.items()
        )
    # Some libraries keep their averages in a list, or under names of their own.
    shapes = Counter(map(shape_of, other.saved.values()))
    alike = shapes >= Counter(shape_of(best.fitting[name]) for name in learned)
    return alike and bool(_AVERAGE.search(other.key)) and not _AVERAGE.search(best.key)
