"""What the report shows for the chosen layer."""

from collections.abc import Iterator, Mapping

from convspec.analysis.calculator.formula import Slide, slides
from convspec.analysis.facts import layer_facts, shape_change
from convspec.analysis.summary import Row
from convspec.diagnostics import Diagnostic, SpecError
from convspec.diagnostics.wording import shape_text
from convspec.graph import Node
from convspec.pictures import captions, charts
from convspec.pictures.animation import sliding
from convspec.pictures.listing import notice
from convspec.pictures.markup import Markup, figcaption, joined, tag
from convspec.pictures.scene import to_svg

MOST_ANIMATIONS = 40
_POSITIONS = 3


class Details:
    """Makes a template for each layer. Layers with the same window share one animation."""

    def __init__(
        self, size: tuple[int, ...], maps: Mapping[Node, Markup], diagnostics: list[Diagnostic]
    ) -> None:
        self.size = size
        self.maps = maps
        self.diagnostics = diagnostics
        self._animations: dict[tuple[str, tuple[Slide, ...]], int] = {}

    def templates(self, rows: list[Row]) -> Markup:
        layers = [
            tag("template", self._about(row), data_about=row.name, data_line=_line(row))
            for row in rows
        ]
        windows = [
            tag("template", _animation(kind, list(axes)), id=f"window-{index}")
            for (kind, axes), index in self._animations.items()
        ]
        return joined([layers, windows])

    def _about(self, row: Row) -> Iterator[Markup]:
        scope = row.scope
        yield tag("h3", captions.layer_name(row.name), " ", tag("small", row.kind))
        yield tag("p", shape_change(row))
        *_, root = scope.lineage()
        source = root.span.source
        yield joined([notice(each, source) for each in self.diagnostics if each.layer == row.name])
        if not row.shape:
            return
        facts = [
            [tag("dt", label), [tag("dd", text) for text in texts]]
            for label, texts in layer_facts(row)
        ]
        yield tag("dl", facts)
        if scope.nodes and (axes := slides(scope.nodes[0])):
            key = scope.kind, tuple(_miniature(axis, len(axes)) for axis in axes[-2:])
            if key in self._animations or len(self._animations) < MOST_ANIMATIONS:
                index = self._animations.setdefault(key, len(self._animations))
                yield tag("figure", data_include=f"window-{index}")
        if scope.output and scope.output in self.maps:
            yield self.maps[scope.output]
        if (field := row.receptive_field) and len(field) == len(self.size):
            caption = f"{shape_text(field)} of the {shape_text(self.size)} input"
            heading = figcaption("Receptive field", caption)
            yield tag("figure", heading, charts.over_input(self.size, [field[-2:]]))


def _line(row: Row) -> int:
    """Where the layer is written, or else where the spec uses the included file that has it."""
    scopes = list(row.scope.lineage())
    return next(each.span.line for each in scopes if each.span.source is scopes[-1].span.source)


def _miniature(axis: Slide, rank: int) -> Slide:
    """The same window on an input a few strides long, which leaves the same border over."""
    window = axis.window
    positions = 2 * _POSITIONS if rank == 1 else _POSITIONS
    steps = max((axis.size if axis.transposed else axis.output) - positions, 0)
    if axis.transposed:
        steps = min(steps, (axis.output - 1) // window.stride)
        size = axis.size - steps
        return axis._replace(size=size, output=window.transposed_output(size, axis.output_padding))
    steps = max(min(steps, (axis.size - window.span) // window.stride), 0)
    size = axis.size - steps * window.stride
    return axis._replace(size=size, output=window.output(size))


def _animation(kind: str, axes: list[Slide]) -> Markup:
    try:
        scene = sliding(axes, kind, largest_cell=22)
    except SpecError:
        return tag("figcaption", "This window is too large to animate.")
    return joined([figcaption("The window", "on a small input"), to_svg(scene, styled=False)])
