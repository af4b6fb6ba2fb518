"""Where an output's cells lie on the input, and how to cut an input so that no seam shows.

A tile gives the whole run's values wherever its own edges have had no effect. That effect is
followed layer by layer, since a padded cell deep in a network need not lie over the input's edge.
"""

from array import array
from fractions import Fraction
from functools import lru_cache
from math import ceil, lcm
from typing import NamedTuple

from convspec.arithmetic.formula import Axis, Formula
from convspec.arithmetic.reach import Reading
from convspec.diagnostics.wording import quoted
from convspec.graph import Graph, Node, ops
from convspec.graph.space import Along

_LONGEST_PERIOD = 2**12
#: A step that float32 holds as less than this share of itself, such as 1/41, falls a cell short at
#: some positions and not at others.
_RESTORED_BY_ROUNDING = 1 - 2**-25


class Spacing(NamedTuple):
    """Along one axis, an output's cells are `stride` input cells wide, and start at `margin`."""

    stride: Fraction
    margin: int = 0


class Overlap(NamedTuple):
    """Along one axis, tiles start at multiples of `align`, and their sizes differ from the whole's
    by such multiples. They are right but for `before` and `after` input cells at their edges.
    If there are `remainders`, the size must leave one of them when divided by `align`."""

    align: int
    before: int
    after: int
    remainders: tuple[int, ...] | None = None


class Tiling(NamedTuple):
    """An overlap for each axis, or the `obstacle` to exact tiles, in words."""

    axes: tuple[Overlap, ...] = ()
    obstacle: str | None = None


class _Untouched(NamedTuple):
    """In a tile of n input cells, a tensor is right from cell `first` to n * slope - `short`."""

    first: int
    short: Fraction


class _InexactError(Exception):
    def __init__(self, node: Node) -> None:
        super().__init__(
            f"{quoted(node.scope.path)} ({node.scope.kind}) depends on all of its input, or on "
            f"its size"
        )


def spacing_of(graph: Graph, output: Node) -> tuple[Spacing, ...] | None:
    """None unless the output's axes follow the input's, one for one."""
    formulas = [_formula(output, index, axis) for index, axis in enumerate(graph.axes)]
    if not formulas or len(output.spatial) != len(formulas) or None in formulas:
        return None
    spacings = []
    for formula in filter(None, formulas):
        low, high = formula.intercepts
        # What is lost at every size is cut from both ends. The rest is a stride's rounding.
        gained = high if high < 0 else max(low, Fraction(0))
        spacings.append(Spacing(1 / formula.slope, int(-gained / formula.slope / 2)))
    return tuple(spacings)


def tiling_of(graph: Graph) -> Tiling:
    if not graph.axes or not all(spacing_of(graph, node) for node in graph.outputs.values()):
        return Tiling(obstacle="an output is not a map of the input")
    try:
        return Tiling(tuple(_overlap(graph, index) for index in range(len(graph.axes))))
    except _InexactError as problem:
        return Tiling(obstacle=str(problem))


def _overlap(graph: Graph, index: int) -> Overlap:
    formulas: dict[Node, Formula] = {}
    untouched: dict[Node, _Untouched] = {}
    for node in graph.live:
        formula = _formula(node, index, graph.axes[index])
        operands = [(at, each) for at, each in enumerate(node.operands) if each in untouched]
        if not formula and not operands and set(node.spatial_shape) <= {1}:
            continue  # A constant, the same at every position.
        if not formula or (node.inputs and not operands):
            raise _InexactError(node)
        formulas[node] = formula
        if operands and all(
            formulas[each] == formula and node.space(index, at).kind == "pointwise"
            for at, each in operands
        ):
            firsts, shorts = zip(*(untouched[each] for _, each in operands), strict=True)
            untouched[node] = _Untouched(max(firsts), max(shorts))
            continue
        first, short = 0, _shortfall(formula)
        for operand, source in operands:
            step = _step(formulas[source], formula)
            low, high = _cells_read(node, index, operand, formulas[source], formula)
            first = max(first, ceil((untouched[source].first - low) / step))
            short = max(short, (untouched[source].short + high) / step)
        untouched[node] = _Untouched(first, short)
    align = lcm(*(formula.slope.denominator for formula in set(formulas.values())))
    outputs = [(untouched[node], formulas[node].slope) for node in graph.outputs.values()]
    cut = lcm(*(slope.denominator for _, slope in outputs))
    before = max(ceil(each.first / slope / cut) * cut for each, slope in outputs)
    after = max(ceil((each.short - 1) / slope) for each, slope in outputs)
    return Overlap(align, before, max(after, 0), _remainders(formulas, align))


@lru_cache(maxsize=256)
def _step(source: Formula, result: Formula) -> Fraction:
    """The source's cells for each of the result's."""
    return source.slope / result.slope


@lru_cache(maxsize=256)
def _shortfall(formula: Formula) -> Fraction:
    """At worst, a tensor's last cell is this far short of n * slope."""
    return 1 - formula.intercepts[0]


def _formula(node: Node, index: int, axis: Axis) -> Formula | None:
    formulas = node.spatial[index].formulas if index < len(node.spatial) else ()
    return formulas[0] if len(formulas) == 1 and formulas[0].axis == axis else None


def _cells_read(
    node: Node, index: int, operand: int, source: Formula, result: Formula
) -> tuple[Fraction, Fraction]:
    """Bounds, at any size, on the cells that position i reads, less i times the op's step."""
    space, op, step = node.space(index, operand), node.op, _step(source, result)
    if isinstance(op, ops.Crop) and not op.size and step == 1:
        (source_low, source_high), (low, high) = source.intercepts, result.intercepts
        return Fraction(max((source_low - high) // 2, 0)), (source_high - low) / 2
    if isinstance(op, ops.Resize) and not op.align_corners:
        if op.mode == "nearest" and array("f", [float(step)])[0] < step * _RESTORED_BY_ROUNDING:
            raise _InexactError(node)
        # At sizes that are in proportion, which `_remainders` finds.
        sizes, outputs = ((each,) * len(node.spatial) for each in step.as_integer_ratio())
        return _bounds(op.space(Along(index, operand, [sizes], outputs)).reading, node)
    if isinstance(op, ops.Conv | ops.Pool) and (window := op.windows[index]).same_upper:
        if isinstance(op, ops.Conv) and op.padding_mode in ("reflect", "circular"):
            raise _InexactError(node)
        least_before = max(window.span - window.stride, 0) // 2
        return Fraction(-((window.span - 1) // 2)), Fraction(window.span - 1 - least_before)
    if space.kind not in ("pointwise", "local"):
        raise _InexactError(node)
    low, high = _bounds(space.reading, node)
    if space.mirrors and space.window:
        return min(low, high - 2 * space.window.after), max(high, low + 2 * space.window.before)
    return low, high


def _bounds(reading: Reading | None, node: Node) -> tuple[Fraction, Fraction]:
    if reading is None:
        return Fraction(0), Fraction(0)
    if reading.period > _LONGEST_PERIOD:
        raise _InexactError(node)
    ends = [
        cell - Fraction(position * reading.step, reading.period)
        for position in range(reading.period)
        if (cells := reading.cells(position))
        for cell in (cells[0], cells[-1])
    ]
    return min(ends), max(ends)


def _remainders(formulas: dict[Node, Formula], align: int) -> tuple[int, ...] | None:
    """A resize to another tensor's size has one scale only where that size is in proportion."""
    resizes = [node for node in formulas if isinstance(node.op, ops.Resize) and node.inputs[1:]]
    if not resizes:
        return None
    if align > _LONGEST_PERIOD:
        raise _InexactError(resizes[0])
    pairs = {(formulas[node.inputs[0]], formulas[node]) for node in resizes}
    remainders = tuple(
        size
        for size in range(align)
        if all(one.at(size) * other.slope == other.at(size) * one.slope for one, other in pairs)
    )
    if not remainders:
        raise _InexactError(resizes[0])
    return remainders
