"""The sizes of dynamic axes at which a model could leave its spec.

A padding or a rounding that differs moves the size at which some tensor gains a row. So it shows
either at that size or at the one before, in that tensor and in all that follow it.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from math import prod
from typing import NamedTuple

import numpy as np

from convspec.analysis.sizes import conditions_of, solve
from convspec.arithmetic.formula import Axis, Formula
from convspec.arithmetic.size import Size
from convspec.arithmetic.sizeset import SizeSet
from convspec.graph import Graph, ops

AxisLengths = dict[str, int]
#: On a map smaller than this, one layer's padding can hide another's.
_ROOMY = 3
_MOST_STEPS = 8
_MOST_EXTRA = 40


class OtherSizes(NamedTuple):
    """`telling` sizes are always tried, and `extra` ones in order, as time allows."""

    telling: list[AxisLengths]
    extra: list[AxisLengths]


def dynamic_axes(graph: Graph) -> list[Axis]:
    return [axis for axis in graph.axes if axis.dynamic]


def other_sizes(graph: Graph, axes: Collection[Axis]) -> OtherSizes:
    """Sizes for these axes, without the declared one."""
    conditions = conditions_of(graph.nodes) if axes else []
    telling, extra = {}, {}
    for index, axis in enumerate(axes):
        valid, formulas = solve(conditions, axis), _formulas(graph, axis)
        roomy = min(axis.size, max(each.first_reaching(_ROOMY) for each in formulas))
        # Every other axis takes a pair the other way round, so that inputs are not all square.
        steps = [pair[::-1] if index % 2 else pair for pair in _steps(formulas, valid, roomy)]
        following = [axis.size, *valid.nearest(axis.size)][-1]
        smallest = next(valid.up_to(axis.size))
        telling[axis.name] = [following, *(size for pair in steps for size in pair), smallest]
        large = [axis.size, *valid.nearest(2 * axis.size)][-1]
        small = list(islice(valid.up_to(4 * axis.size + _MOST_EXTRA), _MOST_EXTRA))
        extra[axis.name] = [large, *small[index:], *small[:index]]
    seen = [{axis.name: axis.size for axis in axes}]
    chosen = OtherSizes([], [])
    for into, by_axis in zip(chosen, (telling, extra), strict=True):
        for sizes in _together(by_axis):
            if sizes not in seen and not _is_a_tie(graph, sizes):
                seen.append(sizes)
                into.append(sizes)
    return chosen


def shapes_at(graph: Graph, sizes: Mapping[str, int]) -> dict[str, tuple[int, ...]]:
    return {
        name: tuple(_at(size, sizes) for size in node.dims) for name, node in graph.inputs.items()
    }


def growth(graph: Graph, sizes: Mapping[str, int]) -> float:
    """At most how many times larger than at the declared size any tensor is."""
    return max(prod(_at(size, sizes) for size in node.dims) / node.size for node in graph.live)


def _formulas(graph: Graph, axis: Axis) -> list[Formula]:
    """How each tensor follows the axis, the most strided first."""
    found = (each for node in graph.live for size in node.dims for each in size.formulas)
    distinct = dict.fromkeys(each for each in found if each.axis == axis)
    return sorted(distinct, key=lambda each: -each.period)


def _steps(formulas: Iterable[Formula], valid: SizeSet, start: int) -> list[tuple[int, int]]:
    """Neighbouring valid sizes, such that every tensor gains a row between some pair."""
    pairs: list[tuple[int, int]] = []
    for formula in formulas:
        if formula.period > 1 and not any(formula.at(a) < formula.at(b) for a, b in pairs):
            step = formula.first_reaching(formula.at(start) + 1)
            before, after = valid.nearest(step)[:1], valid.nearest(step - 1)[-1:]
            pairs += zip(before, after, strict=False)
    return pairs[:_MOST_STEPS]


def _together(by_axis: Mapping[str, list[int]]) -> list[AxisLengths]:
    longest = max(map(len, by_axis.values()), default=0)
    return [
        {name: sizes[turn % len(sizes)] for name, sizes in by_axis.items()}
        for turn in range(longest)
    ]


def _is_a_tie(graph: Graph, sizes: Mapping[str, int]) -> bool:
    """Whether a nearest resize has a position on the very edge of two cells, where PyTorch's way
    of rounding and ONNX's pick different ones. No export is at fault for that."""
    for node in graph.live:
        if isinstance(node.op, ops.Resize) and node.op.mode == "nearest" and not node.op.scale:
            for before, after in zip(node.inputs[0].spatial, node.spatial, strict=True):
                source, result = np.float32(_at(before, sizes)), np.float32(_at(after, sizes))
                positions = np.arange(result, dtype=np.float32)
                cells = positions * (source / result), positions / (result / source)
                if not np.array_equal(*np.floor(cells)):
                    return True
    return False


def _at(size: Size, sizes: Mapping[str, int]) -> int:
    """A size with several formulas is taken for their product, as a flattened one is."""
    values = [each.at(sizes[each.axis.name]) for each in size.formulas if each.axis.name in sizes]
    return int(size.value * prod(values) // size.value ** len(values))
