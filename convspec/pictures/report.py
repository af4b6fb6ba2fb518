"""One HTML file about a network, which needs nothing else and works offline."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from convspec.analysis.checker import Checked
from convspec.analysis.sizes import sizes
from convspec.analysis.summary import Summary
from convspec.analysis.summary_table import totals
from convspec.diagnostics import Diagnostic, Source, SpecError
from convspec.diagnostics.wording import count, shape_text
from convspec.graph import Graph, Node
from convspec.pictures import captions, charts
from convspec.pictures.details import Details
from convspec.pictures.diagram import diagram, overview
from convspec.pictures.layer_table import Nested, column_meanings, layer_table, nested_rows
from convspec.pictures.listing import listing, notice
from convspec.pictures.markup import Content, Markup, asset, tag
from convspec.pictures.provenance import CommandFlag
from convspec.pictures.units import Unit

if TYPE_CHECKING:
    from convspec.support.arrays import Weights

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
MOST_MAPS = 500
_MOST_IN_GALLERY = 24


def report(
    source: Source,
    checked: Checked | None,
    diagnostics: list[Diagnostic],
    weights: "Weights | None" = None,
    image: Path | None = None,
    flags: Sequence[CommandFlag] = (),
) -> str:
    """A spec with errors is shown as far as the first; `checked` is None if it has no graph.
    `flags` are what the report was made with, besides the spec."""
    name = checked.graph.name if checked else Path(source.name).stem
    errors = sum(each.severity == "error" for each in diagnostics)
    tally = {"error": errors, "warning": len(diagnostics) - errors}
    badges = [
        tag("a", count(number, severity), href="#source", class_=f"badge {severity}")
        for severity, number in tally.items()
        if number
    ]
    description = checked and checked.graph.description
    made_with = [[tag("code", each.text), " "] for each in flags]
    header = tag(
        "header",
        tag("h1", name),
        badges or tag("span", "no errors or warnings", class_="badge"),
        tag("p", " ".join(description.split())) if description else None,
        tag("p", "Made with ", made_with, id="made-with") if flags else None,
    )
    sections = list(_sections(checked, not errors, weights, image)) if checked else []
    title = f"Source: {Path(source.name).name}"
    text = _section("source", title, listing(source, diagnostics, flags))
    sections.insert(0 if errors else len(sections), text)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{name} · convspec"),
        tag("style", asset("picture.css"), asset("report.css")),
    )
    body = tag("body", header, tag("main", sections), tag("script", asset("report.js")))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _sections(
    checked: Checked, sound: bool, weights: "Weights | None", image: Path | None
) -> Iterator[Markup]:
    graph = checked.graph
    if not graph.inputs:
        return
    summary = Summary(graph)
    faults = {each.layer for each in checked.diagnostics if each.severity == "error"}
    rows, left_out = nested_rows(summary, faults)
    layers = [row for row in summary.layers if row.shape]
    size = next(iter(graph.inputs.values())).spatial_shape
    if sound:
        yield _totals(summary)
    picture = tag("div", diagram(graph, standalone=False), class_="scrolls")
    yield _section("diagram", "Diagram", picture)
    backdrop, maps, learned = _features(graph, rows, weights, image)
    buttons = [
        tag("button", text, data_open=state)
        for text, state in (("Open all", "true"), ("Fold all", "false"))
        if any(level for _, level in rows)
    ]
    table = tag("div", layer_table(summary, rows, faults), class_="scrolls")
    hint = "Choose a layer, by a click or the arrow keys, to see its arithmetic. A heading sorts."
    detail = tag("aside", id="detail", aria_live="polite")
    yield _section(
        "layers",
        "Layers",
        tag("p", hint, buttons, class_="tools"),
        tag("div", tag("div", table, column_meanings()), detail, class_="columns"),
        tag("p", f"{count(left_out, 'more row')} would not fit.") if left_out else None,
        Details(size, maps, checked.diagnostics).templates([row for row, _ in rows]),
    )
    if learned:
        yield _section("features", "Filters and feature maps" if maps else "Filters", learned)
    if sound:
        yield _section("costs", "Costs by layer", tag("div", charts.costs(layers), class_="charts"))
    if size and layers:
        growth = tag("div", charts.field_growth(layers, size, backdrop), class_="growth")
        yield _section("field", "Receptive field", growth)
    if size and checked.whole:
        yield _section("sizes", "Input sizes that work with the same weights", _sizes(graph))


def _section(id: str, title: str, *content: Content) -> Markup:
    return tag("section", tag("h2", title), content, id=id)


def _totals(summary: Summary) -> Markup:
    """Each of the summary's totals, with its leading figure set large."""
    tiles = [
        tag("div", tag("dt", label), tag("dd", tag("b", figure), " ", rest.strip("()")))
        for label, figure, rest in totals(summary)
    ]
    return tag("dl", tiles, id="totals")


def _features(
    graph: Graph, rows: list[Nested], weights: "Weights | None", image: Path | None
) -> tuple[str | None, dict[Node, Markup], list[Markup]]:
    """The image, every layer's maps, and the section that shows those of the diagram's boxes."""
    if weights is None:
        return None, {}, []
    from convspec.pictures import features

    section = list(filter(None, [features.filters(graph, weights)]))
    if image is None:
        return None, {}, section
    outermost_first = sorted(rows, key=lambda each: each[1])
    wanted = list(dict.fromkeys(row.scope.output for row, _ in outermost_first))[:MOST_MAPS]
    url, maps = features.feature_maps(graph, weights, image, set(wanted))
    shape = shape_text(next(iter(graph.inputs.values())).shape)
    picture = tag("figure", tag("figcaption", shape), tag("img", src=url, alt="The input"))
    gallery = [tag("div", tag("h3", "input"), picture)]
    for unit in overview(graph)[:_MOST_IN_GALLERY]:
        if unit.layer and unit.output in maps:
            name = unit.scopes[-1].path
            gallery.append(tag("div", _whose_output(unit), maps[unit.output], data_layer=name))
    note = "Each map runs from its least value (dark) to its largest. "
    note += "Any layer of the table has its own."
    return url, maps, [*section, tag("p", note), tag("div", gallery, class_="gallery")]


def _whose_output(unit: Unit) -> Markup:
    """A box's maps are those of the last thing in it: its last copy, or the activation after."""
    last_copy = [scope for scope in unit.scopes if scope.span == unit.scopes[0].span][-1]
    name = captions.layer_name(last_copy.path)
    kind, place = (unit.then[-1], f"after {name}") if unit.then else (unit.kind, name)
    return tag("h3", kind, " ", tag("small", place))


def _sizes(graph: Graph) -> Markup:
    try:
        return tag("pre", [[line, Markup("\n")] for line in sizes(graph).text().split("\n")])
    except SpecError as problem:
        return notice(problem.diagnostics[0], graph.root.span.source)
