"""A network as a notebook shows it: its diagram and its table, with no script."""

from convspec.analysis.summary import Summary
from convspec.analysis.summary_table import HEADERS, MEANINGS, cells, totals
from convspec.diagnostics.wording import count
from convspec.graph import Graph
from convspec.pictures.diagram import diagram
from convspec.pictures.markup import asset, tag

MOST_ROWS = 200


def notebook_html(graph: Graph, made_with: list[str]) -> str:
    summary = Summary(graph)
    rows = summary.rows()
    body = [
        tag("tr", [tag("td", text) for text in cells(row, summary)]) for row in rows[:MOST_ROWS]
    ]
    head = tag("tr", [tag("th", text) for text in HEADERS])
    more = len(rows) - MOST_ROWS
    return str(
        tag(
            "div",
            tag("style", asset("notebook.css")),
            diagram(graph, made_with=made_with),
            tag("table", tag("thead", head), tag("tbody", body)),
            tag("p", f"and {count(more, 'more layer')}") if more > 0 else None,
            [tag("div", tag("b", label), " ", " ".join(text)) for label, *text in totals(summary)],
            [tag("div", tag("b", name), " ", text) for name, text in MEANINGS.items()],
            class_="convspec-network",
        )
    )
