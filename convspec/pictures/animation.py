"""A window sliding over its padded input and filling the output, and a layer's matrix."""

from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import NamedTuple

from convspec.analysis.calculator import Calculation
from convspec.analysis.calculator.formula import Slide
from convspec.analysis.calculator.matrices import Matrix
from convspec.analysis.calculator.searching import written
from convspec.arithmetic.window import Window
from convspec.diagnostics import error
from convspec.diagnostics.wording import past_limit, shape_text
from convspec.pictures.markup import text_width
from convspec.pictures.scene import Mark, Moment, Rect, Scene, Segment, Text, to_svg
from convspec.support import file_kinds
from convspec.support.files import PathLike, check_output, whole_or_nothing, write_text

MOST_CELLS_PER_AXIS = 64
MOST_FRAMES = 256
MOST_TAPS = 20_000
_MARGIN, _GAP, _FONT, _LINE = 16, 44, 12, 18
_ONE_ROW = Slide("", 1, 1, Window(1), False)


def save(subject: Calculation | Matrix, output: PathLike) -> None:
    """Write a calculation's animation, or a matrix, as .svg or .gif."""
    kind = {".svg": file_kinds.SVG, ".gif": file_kinds.GIF}.get(Path(output).suffix.lower())
    if not kind:
        raise error("cannot-write", f"cannot write {output}", "end the name in .svg or .gif")
    path = check_output(output, kind)
    if isinstance(subject, Matrix):
        scene = matrix_scene(subject)
    else:
        scene = sliding(subject.axes, subject.kind)
    if kind is file_kinds.SVG:
        write_text(path, to_svg(scene))
    else:
        from convspec.pictures.gif import write_gif

        with whole_or_nothing(path) as file:
            write_gif(scene, file)


class _Track(NamedTuple):
    """One axis as drawn. A transposed layer is drawn as the plain convolution that it equals."""

    window: Window
    cells: range
    inputs: range
    read: set[int]

    @classmethod
    def of(cls, axis: Slide) -> "_Track":
        direct = axis.direct()
        window = direct.window
        stop = max(direct.size + max(window.after, 0), window.taps(axis.output - 1).stop)
        cells = range(min(-window.before, 0), stop)
        if len(cells) > MOST_CELLS_PER_AXIS:
            raise past_limit(f"a picture {len(cells):,} cells across", MOST_CELLS_PER_AXIS)
        inputs = range(0, direct.size, axis.window.stride if axis.transposed else 1)
        return cls(window, cells, inputs, {c for at in range(axis.output) for c in window.taps(at)})


class _Grid(NamedTuple):
    x: float
    y: float
    step: int

    def cell(self, row: int, column: int, style: str, rows: int = 1, columns: int = 1) -> Rect:
        x, y = self.x + column * self.step, self.y + row * self.step
        return Rect(x, y, columns * self.step, rows * self.step, style)

    def text(self, row: int, column: int, text: str) -> Text:
        return Text(self.x + (column + 0.5) * self.step, self.y + (row + 0.5) * self.step + 4, text)


def sliding(axes: list[Slide], kind: str, largest_cell: int = 30) -> Scene:
    """One frame for each output cell, row by row. With one axis, the output lies underneath."""
    if len(axes) > 2:
        help = "each axis works alone: draw two of them"
        raise error("wrong-rank", "an animation shows one or two spatial axes", help)
    flat, transposed = len(axes) == 1, axes[0].transposed
    tall, wide = (_ONE_ROW, *axes)[-2:]
    if (frames := tall.output * wide.output) > MOST_FRAMES:
        raise past_limit(f"an animation of {frames:,} output cells", MOST_FRAMES)
    rows, columns = _Track.of(tall), _Track.of(wide)
    if (taps := frames * tall.window.kernel * wide.window.kernel) > MOST_TAPS:
        raise past_limit(f"an animation that reads {taps:,} cells in all", MOST_TAPS)

    across = len(columns.cells) + (0 if flat else wide.output)
    step = max(min(900 // across, 500 // len(rows.cells), largest_cell), 14)
    source_title = f"input {shape_text(axis.size for axis in axes)}"
    target_title = f"output {shape_text(axis.output for axis in axes)}"
    source_width = max(len(columns.cells) * step, text_width(source_title, _FONT))
    target_width = max(wide.output * step, text_width(target_title, _FONT))
    top, source_height = _MARGIN + 2 * _LINE + 6, len(rows.cells) * step
    left = _MARGIN + (source_width - len(columns.cells) * step) / 2
    source = _Grid(left - columns.cells.start * step, top - rows.cells.start * step, step)
    if flat:
        source_width = max(source_width, target_width)
        target = _Grid(_MARGIN + (source_width - wide.output * step) / 2, top + step + _GAP, step)
        right, bottom = _MARGIN + source_width, target.y + step + _LINE
        title_y = bottom - 2
    else:
        x = _MARGIN + source_width + _GAP + (target_width - wide.output * step) / 2
        target = _Grid(x, top + (source_height - tall.output * step) / 2, step)
        right, bottom = _MARGIN + source_width + _GAP + target_width, top + source_height
        title_y = top - 8

    title = f"{kind}: {_settings(axes)}"
    cells = [
        source.cell(row, column, _style(rows, columns, row, column))
        for row, column in product(rows.cells, columns.cells)
    ]
    legend = list(_legend({cell.style for cell in cells}, transposed))
    still: list[Mark] = [
        Text(_MARGIN, _MARGIN + 10, title, "caption"),
        Text(left + len(columns.cells) * step / 2, top - 8, source_title),
        Text(target.x + wide.output * step / 2, title_y, target_title),
        *cells,
        *(target.cell(*at, "empty") for at in product(range(tall.output), range(wide.output))),
    ]
    for index, (style, text) in enumerate(legend):
        y = bottom + 12 + index * _LINE
        still += [Rect(_MARGIN, y, 12, 12, style), Text(_MARGIN + 18, y + 10, text, "caption")]
    longest = max(text_width(text, _FONT) for text in [title, *dict(legend).values()])
    width = max(right, _MARGIN + 18 + 0.9 * longest)
    height = bottom + (6 + len(legend) * _LINE if legend else 0) + _MARGIN
    steps = _frames(rows, columns, (tall.output, wide.output), source, target, transposed, flat)
    return Scene(title, width + _MARGIN, height, still, list(steps))


def _frames(
    rows: _Track,
    columns: _Track,
    output: tuple[int, int],
    source: _Grid,
    target: _Grid,
    counted: bool,
    flat: bool,
) -> Iterator[Moment]:
    taps = {
        (row, column): list(product(rows.window.taps(row), columns.window.taps(column)))
        for row, column in product(*map(range, output))
    }
    hits = {
        at: {(y, x) for y, x in cells if y in rows.inputs and x in columns.inputs}
        for at, cells in taps.items()
    }
    most = max(max(map(len, hits.values())), 1)
    for at, cells in taps.items():
        window = source.cell(*cells[0], "window", rows.window.span, columns.window.span)
        result = target.cell(*at, "window")
        fleeting: list[Mark] = [
            source.cell(*cell, "tap" if cell in hits[at] else "idle") for cell in cells
        ]
        level = round(4 * len(hits[at]) / most) if counted else 3
        lasting: list[Mark] = [target.cell(*at, f"level{level}")]
        if counted:
            lasting.append(target.text(*at, str(len(hits[at]))))
        yield Moment([*fleeting, *_rays(window, result, flat), window, result], lasting)


def _rays(window: Rect, result: Rect, downwards: bool) -> list[Segment]:
    right, bottom = window.x + window.width, window.y + window.height
    if downwards:
        ends = (window.x, result.x), (right, result.x + result.width)
        return [Segment(start, bottom, end, result.y, "ray") for start, end in ends]
    ends = (window.y, result.y), (bottom, result.y + result.height)
    return [Segment(right, start, result.x, end, "ray") for start, end in ends]


def _style(rows: _Track, columns: _Track, row: int, column: int) -> str:
    if row not in rows.inputs or column not in columns.inputs:
        return "zero"
    return "cell" if row in rows.read and column in columns.read else "unread"


def _legend(styles: set[str], transposed: bool) -> Iterator[tuple[str, str]]:
    if "zero" in styles:
        yield "zero", "zeros put between and around the inputs" if transposed else "padding"
    if "unread" in styles:
        yield "unread", "never read"
    if transposed:
        yield "level4", "how many inputs add to this output"


def _settings(axes: list[Slide]) -> str:
    options = written(axes)
    plain = {"stride": 1, "padding": 0, "output_padding": 0}
    shown = [f"{key} {value}" for key, value in options.items() if plain.get(key) != value]
    if axes[0].window.ceil_mode:
        shown.append("ceil_mode")
    return ", ".join(shown)


def matrix_scene(matrix: Matrix) -> Scene:
    """The kernel, the matrix and its transpose, one under another, shaded by weight."""
    step = 18 if len(matrix.letter(prod(matrix.kernel) - 1)) == 1 else 34
    shapes: list[Mark] = []
    width, y = 0.0, float(_MARGIN)
    for title, entries in matrix.parts():
        shapes.append(Text(_MARGIN, y + 10, title, "caption"))
        grid = _Grid(_MARGIN, y + _LINE, step)
        for row, column in product(range(len(entries)), range(len(entries[0]))):
            if (entry := entries[row][column]) is None:
                shapes.append(grid.cell(row, column, "zero"))
            else:
                shade = f"level{1 + entry // matrix.kernel[-1] % 3}"
                letter = matrix.letter(entry)
                shapes += [grid.cell(row, column, shade), grid.text(row, column, letter)]
        width = max(width, text_width(title, _FONT), len(entries[0]) * step)
        y = grid.y + len(entries) * step + _MARGIN
    return Scene("A convolution as a matrix", width + 2 * _MARGIN, y, shapes, [])
