"""Layers on any axes of a tensor."""

from typing import Annotated, Any, Literal

from pydantic import Field

from convspec.graph import Node, ops
from convspec.graph.rules import need_spatial
from convspec.language import fields
from convspec.language.kinds.base import AxisNumber, Layer, Site

_WORDS = ("channels", "space")


def _read_axes(value: Any) -> tuple[int, ...]:
    axes = fields.several(fields.natural, split=False)(value)
    if len(set(axes)) < len(axes):
        raise fields.BadValueError("names an axis twice")
    return axes


def _read_over(value: Any) -> tuple[int, ...] | str:
    if isinstance(value, str) and value[:1].isalpha():
        return fields.word(value, _WORDS, {"spatial": "space"})
    return _read_axes(value)


def _read_order(value: Any) -> tuple[int, ...]:
    if max(order := _read_axes(value)) >= len(order):
        wanted = f"the axes from 0, the channels, to {len(order) - 1} in some order"
        raise fields.refuse(wanted, value)
    return order


def _read_end(value: Any) -> int | None:
    if value is None:
        return None
    number = fields.number(value, "a whole number")
    return fields.natural(value) if number >= 0 else -fields.natural(-number)


def _read_range(value: Any) -> tuple[int, int | None]:
    ends = fields.several(_read_end)(value)
    if len(ends) == 2:
        start, stop = ends[0] or 0, ends[1]
        if stop is None or stop < 0 <= start or 0 <= start < stop or start < stop < 0:
            return start, stop
        if start < 0 < stop:
            raise fields.BadValueError("starts from the end, so it must stop from the end too")
    raise fields.refuse("`[start, stop]`, with start below stop", value)


_AXES = fields.one_or_list(fields.NATURAL)
_OVER = fields.Reads(_read_over, {"anyOf": [{"enum": [*_WORDS]}, *_AXES["anyOf"]]})
_RANGE = fields.Reads(_read_range, fields.one_or_list({"type": ["integer", "null"]}))
_REDUCTION = fields.one_of(ops.Reduction, {"avg": "mean", "average": "mean", "norm": "l2"})


class Reduce(Layer):
    """Combines the values along some axes, each of which becomes 1."""

    examples = {"reduce": ("[8, 4, 4]", "{op: max, over: channels}", "[1, 4, 4]")}

    op: Annotated[ops.Reduction, _REDUCTION] = Field(
        description="`l2` is the root of the sum of squares."
    )
    over: Annotated[tuple[int, ...] | Literal["channels", "space"], _OVER] = Field(
        description="`channels`, `space`, or a list of axes, of which 0 is the channels."
    )

    def expand(self, site: Site) -> Node:
        if self.over == "channels":
            return site.apply(ops.Reduce(self.op, (0,)))
        if self.over == "space":
            need_spatial(site.source.dims)
        space = tuple(range(1, len(site.source.dims)))
        axes = space if self.over == "space" else tuple(sorted(self.over))
        if axes == space and self.op in ("mean", "max"):
            # Runtimes are faster at a global pool than at the same reduction.
            pool = ops.AdaptivePool("max" if self.op == "max" else "avg", (1,) * site.rank)
            return site.apply(pool)
        return site.apply(ops.Reduce(self.op, axes))


class Permute(Layer):
    """Puts the axes in another order. Whichever comes first is the channels from then on."""

    main = "order"
    examples = {"permute": ("[8, 4, 6]", "[1, 0, 2]", "[4, 8, 6]")}

    order: Annotated[tuple[int, ...], fields.Reads(_read_order, _AXES)] = Field(
        description="Every axis once. 0 is the channels, and there is no batch axis."
    )

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Permute(self.order))


class Slice(Layer):
    """Keeps a range of channels, or of another axis."""

    main = "channels"
    examples = {"slice": ("[12, 8, 8]", "[0, 6]", "[6, 8, 8]")}

    channels: Annotated[tuple[int, int | None], _RANGE] = Field(
        description="`[start, stop]`, from 0 and without `stop`. As in Python, a negative number "
        "counts from the end, and `null` is the end."
    )
    axis: AxisNumber = 0

    def expand(self, site: Site) -> Node:
        return site.apply(ops.Slice(*self.channels, self.axis))
