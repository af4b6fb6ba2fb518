"""The table of layers, in which blocks fold and columns sort."""

from collections.abc import Collection, Iterator
from math import inf, prod

from convspec.analysis.facts import output_bytes
from convspec.analysis.summary import Row, Summary
from convspec.analysis.summary_table import HEADERS, MEANINGS, cells
from convspec.diagnostics.wording import byte_size
from convspec.pictures.markup import Markup, tag
from convspec.pictures.units import is_sound

MOST_ROWS = 2_000
_COSTS = ("params", "MACs", "memory")
_NUMBERS = (*_COSTS, *MEANINGS)
_MEANINGS = {"memory": "the output for one sample in float32, summed over a block", **MEANINGS}

#: A row, and how many blocks it is inside.
Nested = tuple[Row, int]


def nested_rows(summary: Summary, faults: Collection[str | None]) -> tuple[list[Nested], int]:
    """The rows as far as the first fault, and how many more the limit left out. The innermost
    go first, then the last."""
    rows = []
    for row, level in _walk(summary.root, 0):
        rows.append((row, level))
        if not is_sound(row.scope) and (row.name in faults or not row.children):
            break
    everything = len(rows)
    while len(rows) > MOST_ROWS and (deepest := max(level for _, level in rows)):
        rows = [(row, level) for row, level in rows if level < deepest]
    return rows[:MOST_ROWS], everything - len(rows[:MOST_ROWS])


def layer_table(summary: Summary, rows: list[Nested], faults: Collection[str | None]) -> Markup:
    """At first the blocks are folded as `summary` folds them, but open down to a fault."""
    ends = [row.scope for row in summary.rows()]
    ends += [row.scope for row, _ in rows if row.name in faults or not is_sound(row.scope)]
    opened = {holder for scope in ends if scope.parent for holder in scope.parent.lineage()}
    body = []
    for index, (row, level) in enumerate(rows):
        folds = index + 1 < len(rows) and rows[index + 1][1] > level
        state = str(row.scope in opened).lower()
        fold = tag("button", class_="fold", aria_expanded=state, aria_label=f"Fold {row.name}")
        name = tag("button", row.scope.name, class_="choose", title=row.name)
        faulty = row.name in faults or not (row.children or is_sound(row.scope))
        body.append(
            tag(
                "tr",
                tag("td", fold if folds else None, name, style=f"--level:{level}"),
                _cells(row, summary),
                class_="fault" if faulty else None,
                data_layer=row.name,
                data_level=level,
                hidden=row.scope.parent not in opened,
            )
        )
    head = [
        tag("th", tag("button", "layer", title="Back to the order of the spec"), data_sort=True),
        [tag("th", text) for text in ("kind", "output")],
        [
            tag("th", tag("button", text, title="Sort"), data_sort=True, data_cost=text in _COSTS)
            for text in _NUMBERS
        ],
    ]
    return tag("table", tag("thead", tag("tr", head)), tag("tbody", body))


def column_meanings() -> Markup:
    terms = [[tag("b", name), f": {text}. "] for name, text in _MEANINGS.items()]
    return tag("p", terms, class_="meanings")


def _cells(row: Row, summary: Summary) -> Iterator[Markup]:
    """Each number is also there whole, to sort by."""
    texts = dict(zip(HEADERS, cells(row, summary), strict=True))
    memory = output_bytes(row)
    texts["memory"] = byte_size(memory) if memory else ""
    field = prod(row.receptive_field) if row.receptive_field else inf if row.shape else 0
    stride = float(prod(row.stride)) if row.stride else 0
    yield from (tag("td", texts[key]) for key in ("kind", "output"))
    for key, value in zip(_NUMBERS, (row.params, row.macs, memory, field, stride), strict=True):
        written = "Infinity" if value == inf else str(value)
        yield tag("td", texts[key], data_value=written if value else None)


def _walk(holder: Row, level: int) -> Iterator[Nested]:
    for row in holder.children:
        yield row, level
        yield from _walk(row, level + 1)
