"""The best set of things to choose, when choosing one obliges us to choose others."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping
from math import inf

_SOURCE, _SINK = object(), object()


def best_closure(
    gains: Mapping[Hashable, float], needs: Iterable[tuple[Hashable, Hashable]]
) -> set[Hashable]:
    """The smallest set with the largest total gain, that holds b for each (a, b) whose a it holds.

    It is one side of a minimum cut (Picard, 1976), found by augmenting along shortest paths.
    """
    room: dict[Hashable, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))
    for thing, gain in gains.items():
        if gain > 0:
            room[_SOURCE][thing] = gain
        else:
            room[thing][_SINK] = -gain
    for thing, needed in needs:
        room[thing][needed] = inf
    while True:
        came_from, ends = _search(room)
        if not ends:
            return came_from.keys() - {_SOURCE}
        for end in ends:
            path = [(end, _SINK)]
            while (after := path[-1][0]) is not _SOURCE:
                path.append((came_from[after], after))
            flow = min(room[start][stop] for start, stop in path)
            for start, stop in path:
                room[start][stop] -= flow
                room[stop][start] += flow


def _search(
    room: Mapping[Hashable, Mapping[Hashable, float]],
) -> tuple[dict[Hashable, Hashable], list[Hashable]]:
    """How each thing is reached from the source, and those from which the sink is one step."""
    came_from: dict[Hashable, Hashable] = {_SOURCE: _SOURCE}
    waiting, ends = deque[Hashable]([_SOURCE]), []
    while waiting:
        here = waiting.popleft()
        for there, left in room[here].items():
            if left > 0 and there is _SINK:
                ends.append(here)
            elif left > 0 and there not in came_from:
                came_from[there] = here
                waiting.append(there)
    return came_from, ends
