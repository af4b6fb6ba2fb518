"""The report's small charts: costs by layer, and the receptive field over the input."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from math import ceil

from convspec.analysis.facts import output_bytes
from convspec.analysis.summary import Row
from convspec.diagnostics.wording import byte_size, listing, shape_text, short_count
from convspec.pictures.captions import layer_name
from convspec.pictures.markup import Markup, figcaption, tag

#: So that a bar is wide enough to see and to click, in a wide window and on a phone.
MOST_BARS, MOST_BARS_WHEN_NARROW = 180, 70
_MOST_TIES = 4
_SIDE, _MOST_OUTLINES = 200, 16


def costs(layers: list[Row]) -> list[Markup]:
    return [
        bars("Parameters", layers, lambda row: row.params, short_count),
        bars("MACs", layers, lambda row: row.macs, short_count),
        bars("Memory of the output", layers, output_bytes, byte_size),
    ]


def bars(
    title: str,
    layers: list[Row],
    measure: Callable[[Row], int],
    wording: Callable[[int], str],
    mark: int | None = None,
) -> Markup:
    """One bar for each layer that has any, in order; with too many, for the largest of each few."""
    layers = [row for row in layers if measure(row)]
    if not layers:
        return tag("figure", figcaption(title, "none"))
    most = max(map(measure, layers))
    top = max(most, mark or 0)

    def chart(room: int, style: str) -> Markup:
        step = ceil(len(layers) / room)
        shown = [max(layers[at : at + step], key=measure) for at in range(0, len(layers), step)]
        content = [
            tag(
                "span",
                data_layer=row.name,
                title=f"{row.name} ({row.kind}): {wording(measure(row))}",
                style=f"--share:{measure(row) / top:.1%}",
            )
            for row in shown
        ]
        line = tag("i", style=f"bottom:{mark / top:.1%}") if mark else None
        names = tag("div", _stretches(shown), class_="stretches")
        return tag("div", tag("div", content, line, class_="bars"), names, class_=style)

    if len(layers) > MOST_BARS_WHEN_NARROW:
        charts = [chart(MOST_BARS, "chart wide"), chart(MOST_BARS_WHEN_NARROW, "chart narrow")]
    else:
        charts = [chart(MOST_BARS, "chart")]
    tied = [layer_name(row.name) for row in layers if measure(row) == most]
    where = listing(tied, most=_MOST_TIES)
    caption = f"most: {wording(most)}, in {'each of ' if len(tied) > 1 else ''}{where}"
    return tag("figure", figcaption(title, caption), charts)


def _stretches(shown: list[Row]) -> Iterator[Markup]:
    """Names the outer layer under each run of bars, where there is room."""
    lineages = [list(row.scope.lineage())[::-1] for row in shown]
    holders = [each[1] for each in lineages]
    if max(Counter(holders).values()) > 0.7 * len(holders):
        holders = [each[:3][-1] for each in lineages]
    for scope, run in groupby(holders):
        share = len(list(run)) / len(holders)
        name = scope.kind if scope.path.isdigit() else scope.name
        yield tag("span", name if share > 0.035 else None, style=f"width:{share:.2%}")


def field_growth(layers: list[Row], size: tuple[int, ...], backdrop: str | None) -> list[Markup]:
    """Every layer's field as outlines over the input, and as bars against the input's size."""
    local = [row for row in layers if len(row.receptive_field or ()) == len(size)]
    if not local:
        return [tag("p", "Every layer sees the whole input.")]
    fields = {row.receptive_field[-2:]: row for row in reversed(local) if row.receptive_field}
    spaced = {*sorted(fields)[:: ceil(len(fields) / _MOST_OUTLINES)], max(fields)}
    caption = figcaption(f"Fields over the {shape_text(size)} input")
    title = "Width of the field (the line is the input's)"
    return [
        tag("figure", caption, over_input(size, spaced, backdrop)),
        bars(title, local, lambda row: (row.receptive_field or (0,))[-1], "{:,}".format, size[-1]),
    ]


def over_input(
    size: tuple[int, ...], fields: Iterable[tuple[int, ...]], backdrop: str | None = None
) -> Markup:
    """Fields centred on the input's last two axes. One that is larger reaches outside it."""
    outlines = sorted(fields, reverse=True)
    unit = (_SIDE - 4) / max(max(each[-2:]) for each in [size, *outlines])
    height = _SIDE if len(size) > 1 else 60

    def placed(sides: tuple[int, ...], thickness: int) -> dict[str, object]:
        wide = max(sides[-1] * unit, 1.0)
        tall = max(sides[-2] * unit, 1.0) if len(sides) > 1 else thickness
        return {"x": (_SIDE - wide) / 2, "y": (height - tall) / 2, "width": wide, "height": tall}

    return tag(
        "svg",
        tag("rect", class_="source", **placed(size, 24)),
        tag("image", href=backdrop, **placed(size, 24)) if backdrop else None,
        [tag("rect", tag("title", shape_text(each)), **placed(each, 44)) for each in outlines],
        viewBox=f"0 0 {_SIDE} {height}",
        class_="fields",
        role="img",
        aria_label="The receptive field over the input",
    )
