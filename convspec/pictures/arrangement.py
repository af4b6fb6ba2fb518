"""Boxes in columns and lanes, and the lines between them.

Each box and its label have a cell to themselves. A line changes lane only in the gutter between
columns, and passes a box only in the room kept above that lane, so nothing crosses a label.
"""

from collections import Counter, defaultdict
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from convspec.pictures.boxes import LINE, Box, Extents
from convspec.pictures.markup import Markup, joined, path
from convspec.pictures.units import Link, Unit

MOST_COLUMNS = 12
_GUTTER, _FORK, _TRACK, _LANE_GAP = 10, 30, 12, 16


class Drawing(NamedTuple):
    width: float
    height: float
    content: Markup


class _Edge(NamedTuple):
    source: Unit
    target: Unit
    takes: str


def columns_of(units: list[Unit]) -> dict[Unit, int]:
    columns: dict[Unit, int] = {}
    for unit in units:
        columns[unit] = max((columns[source] + 1 for source in unit.sources), default=0)
    return columns


def rows(units: list[Unit], extents: Extents) -> list[Drawing]:
    """A long network is cut where one tensor passes, and that tensor starts the next row again."""
    columns = columns_of(units)
    count = max(columns.values(), default=0) + 1
    reach = dict(columns)
    # A box that starts a row stands for an output, and not for what is inside the box before.
    uncut: set[int] = set()
    for unit in units:
        for source, takes in unit.links:
            reach[source] = max(reach[source], columns[unit])
            if takes == "inside":
                uncut.update(range(columns[source] + 1, columns[unit] + 1))
    passing = [
        [unit for unit in units if columns[unit] < cut <= reach[unit]] for cut in range(count)
    ]
    cuts = [cut for cut in range(count) if len(passing[cut]) == 1 and cut not in uncut]
    # Where one row has to be long, as under a U-Net's skips, short ones beside it save nothing.
    longest = max(stop - start for start, stop in pairwise([0, *cuts, count]))
    most = MOST_COLUMNS if longest < MOST_COLUMNS else longest + MOST_COLUMNS // 2
    drawings, start = [], 0
    while units and start < count:
        stop = _next_cut(start, count, cuts, most - 1 if start else most)
        again = {
            each: Unit("continued", "again", "", each.output, number=each.number)
            for each in passing[start]
        }
        inside = [unit for unit in units if start <= columns[unit] < stop]
        for unit in inside:
            unit.links = {
                Link(again.get(source, source), takes): nodes
                for (source, takes), nodes in unit.links.items()
            }
        drawings.append(_Row([*again.values(), *inside], extents).drawing())
        start = stop
    return drawings


def _next_cut(start: int, count: int, cuts: list[int], room: int) -> int:
    left = count - start
    if left <= room:
        return count
    even = start + left / -(-left // room)
    cuts = [cut for cut in cuts if cut > start + 1]
    fitting = [cut for cut in cuts if cut <= start + room]
    return min(fitting, key=lambda cut: abs(cut - even), default=min(cuts, default=count))


class _Row:
    def __init__(self, units: list[Unit], extents: Extents) -> None:
        self.boxes = {unit: Box(unit, extents) for unit in units}
        self.column = columns_of(units)
        self.edges = [_Edge(source, unit, takes) for unit in units for source, takes in unit.links]
        self.lane = self._lanes()
        self.taken = {(self.column[unit], self.lane[unit]) for unit in units}
        self.arcs = {
            edge for edge in self.edges if edge.takes == "inside" or self._passes_a_box(edge)
        }
        self.track = self._tracks()
        self.width = self._place_columns()
        self.height = self._place_lanes()

    def _lanes(self) -> dict[Unit, int]:
        """A box keeps to the lane of its topmost source, or takes the next free one. Those that
        lead to the end of the row choose first."""
        last = max(self.column.values())
        main = {unit for unit, column in self.column.items() if column == last}
        for unit in reversed(self.column):
            if unit in main:
                main.update(unit.sources)
        lanes: dict[Unit, int] = {}
        taken: set[tuple[int, int]] = set()
        for unit, column in sorted(self.column.items(), key=lambda at: (at[1], at[0] not in main)):
            lane = min((lanes[source] for source in unit.sources), default=0)
            while (column, lane) in taken:
                lane += 1
            taken.add((column, lane))
            lanes[unit] = lane
        return lanes

    def _passes_a_box(self, edge: _Edge) -> bool:
        between = range(self.column[edge.source] + 1, self.column[edge.target])
        return any((column, self.lane[edge.source]) in self.taken for column in between)

    def _tracks(self) -> dict[Unit, int]:
        """How high each source's arcs run. Shorter ones are lower, so that they nest."""
        spans: dict[Unit, range] = {}
        for edge in self.edges:
            if edge in self.arcs:
                source, target, _ = edge
                span = range(self.column[source], self.column[target])
                spans[source] = max(span, spans.get(source, span), key=len)
        heights: Counter[tuple[int, int]] = Counter()
        tracks = {}
        for source in sorted(spans, key=lambda each: len(spans[each])):
            cells = [(column, self.lane[source]) for column in spans[source]]
            tracks[source] = 1 + max(heights[cell] for cell in cells)
            for cell in cells:
                heights[cell] = tracks[source]
        return tracks

    def _place_columns(self) -> float:
        count = max(self.column.values()) + 1
        self.widths, self.gutters = [0.0] * count, [0] + [_GUTTER] * (count - 1)
        for unit, box in self.boxes.items():
            self.widths[self.column[unit]] = max(self.widths[self.column[unit]], box.room)
        for source, target, _ in self.edges:
            if self.lane[source] != self.lane[target]:
                self.gutters[self.column[target]] = _FORK
        self.rights = list(accumulate(map(sum, zip(self.gutters, self.widths, strict=True))))
        for unit, box in self.boxes.items():
            box.x = self.rights[self.column[unit]] - self.widths[self.column[unit]] / 2
        return self.rights[-1]

    def _place_lanes(self) -> float:
        lanes: defaultdict[int, list[Box]] = defaultdict(list)
        for unit, box in self.boxes.items():
            lanes[self.lane[unit]].append(box)
        self.roofs: dict[int, float] = {}
        bottom = float(-_LANE_GAP)
        for lane, boxes in sorted(lanes.items()):
            tracks = max(self.track.get(box.unit, 0) for box in boxes)
            headroom = (tracks + 0.5) * _TRACK if tracks else 0
            roof = self.roofs[lane] = bottom + _LANE_GAP + headroom
            tallest = max(box.height for box in boxes)
            for box in boxes:
                box.y, box.label_top = roof + tallest / 2, roof + tallest + 6
            bottom = max(box.label_top + LINE * len(box.lines) for box in boxes)
        self._centre_trunk()
        return max(box.label_top + LINE * len(box.lines) for box in self.boxes.values())

    def _centre_trunk(self) -> None:
        """Before a fork and after a join, a lone box lies midway between the branches."""
        if self.arcs or any(unit.family == "leaving" for unit in self.boxes):
            return
        sharing = Counter(self.column.values())
        long = [(a, b) for a, b, _ in self.edges if self.column[b] - self.column[a] > 1]
        passed = {column for a, b in long for column in range(self.column[a], self.column[b])}
        middle = median({box.y for box in self.boxes.values()})
        for unit, box in self.boxes.items():
            if sharing[self.column[unit]] == 1 and self.column[unit] not in passed:
                shift = middle - box.y
                box.y, box.label_top = box.y + shift, box.label_top + shift

    def drawing(self) -> Drawing:
        lines = [self._line(edge) for edge in self.edges]
        content = joined([lines, [box.draw() for box in self.boxes.values()]])
        return Drawing(self.width, self.height, content)

    def _line(self, edge: _Edge) -> list[Markup]:
        source, target, takes = edge
        start, end, column = self.boxes[source], self.boxes[target], self.column[target]
        style = {"output": "skip" if edge in self.arcs else "flow"}.get(takes, takes)
        level = start.y
        steps: list[str | float] = ["M", start.right + 2, start.y]
        if edge in self.arcs:
            level = self.roofs[self.lane[source]] - (self.track[source] + 0.5) * _TRACK
            x = start.x + start.deep / 2 + 3
            bend = self.rights[self.column[source]] + _GUTTER / 2
            steps = ["M", x, start.top - 2, "Q", x, level, bend, level]
            if self.lane[source] == self.lane[target]:
                x, y = end.x + end.deep / 2 - 3, end.top - 2
                bend = max(self.rights[column] - self.widths[column] - _GUTTER, bend)
                steps += ["H", bend, "Q", x, level, x, y - 6]
                head = path("M", x, y, "l -3.5 -7 h 7 z", class_=f"{style} head")
                return [path(*steps, class_=f"{style} line"), head]
        if level != end.y:
            left = self.rights[column - 1]
            right = left + self.gutters[column]
            middle = (left + right) / 2
            steps += ["H", left, "C", middle, level, middle, end.y, right, end.y]
        head = path("M", end.left - 2, end.y, "l -6 -3 v 6 z", class_=f"{style} head")
        return [path(*steps, "H", end.left - 7, class_=f"{style} line"), head]
