"""The table of layers, in which blocks fold."""

from collections.abc import Collection, Iterator

from convspec.analysis.summary import Row, Summary
from convspec.analysis.summary_table import HEADERS, cells
from convspec.diagnostics.wording import byte_size
from convspec.pictures.charts import output_bytes
from convspec.pictures.markup import Markup, tag
from convspec.pictures.units import is_sound

MOST_ROWS = 2_000
_COLUMNS = ("kind", "output", "params", "MACs", "memory", "field", "stride")

#: A row, and how many blocks it is inside.
Nested = tuple[Row, int]


def nested_rows(summary: Summary) -> tuple[list[Nested], int]:
    """The rows as far as the first fault, and how many more the limit left out. The innermost
    go first, then the last."""
    rows = []
    for row, level in _walk(summary.root, 0):
        rows.append((row, level))
        if not row.children and not is_sound(row.scope):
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
    totals = {"params": summary.params, "MACs": summary.macs, "memory": output_bytes(summary.root)}
    body = []
    for index, (row, level) in enumerate(rows):
        texts = dict(zip(HEADERS, cells(row, summary), strict=True))
        amounts = {"params": row.params, "MACs": row.macs, "memory": output_bytes(row)}
        texts["memory"] = byte_size(amounts["memory"]) if amounts["memory"] else ""
        shares = {key: f"--share:{part / totals[key]:.1%}" for key, part in amounts.items() if part}
        folds = index + 1 < len(rows) and rows[index + 1][1] > level
        state = str(row.scope in opened).lower()
        fold = tag("button", class_="fold", aria_expanded=state, aria_label=f"Fold {row.name}")
        name = tag("button", row.scope.name, class_="choose", title=row.name)
        faulty = row.name in faults or not (row.children or is_sound(row.scope))
        body.append(
            tag(
                "tr",
                tag("td", fold if folds else None, name, style=f"--level:{level}"),
                [tag("td", texts[key], style=shares.get(key)) for key in _COLUMNS],
                class_="fault" if faulty else None,
                data_layer=row.name,
                data_level=level,
                hidden=row.scope.parent not in opened,
            )
        )
    head = tag("tr", [tag("th", text) for text in ("layer", *_COLUMNS)])
    return tag("table", tag("thead", head), tag("tbody", body))


def _walk(holder: Row, level: int) -> Iterator[Nested]:
    for row in holder.children:
        yield row, level
        yield from _walk(row, level + 1)
