"""The input sizes at which a network works with the same weights."""

from collections.abc import Iterable
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

from convspec.arithmetic.formula import Axis, Formula
from convspec.arithmetic.rule import describe
from convspec.arithmetic.size import Condition
from convspec.arithmetic.sizeset import SizeSet, TooIntricateError
from convspec.arithmetic.solve import valid_sizes
from convspec.diagnostics.render import printable
from convspec.diagnostics.wording import listing, past_limit
from convspec.graph import Graph, Node
from convspec.support import limits


class AxisSizes(NamedTuple):
    """`outputs` gives, for each output that follows this axis, its size as a function of it."""

    name: str
    declared: int
    dynamic: bool
    sizes: SizeSet
    outputs: dict[str, str]

    @property
    def rule(self) -> str:
        return describe(self.sizes)

    def valid(self, up_to: int) -> list[int]:
        """Every size that works, up to this one."""
        listed = list(islice(self.sizes.up_to(up_to), limits.LISTED_SIZES + 1))
        if len(listed) > limits.LISTED_SIZES:
            raise past_limit("the number of sizes to list", limits.LISTED_SIZES)
        return listed

    def to_json(self, up_to: int | None) -> dict[str, Any]:
        valid = self.valid(up_to or min(max(1024, 2 * self.declared), limits.LISTED_SIZES))
        return {"name": self.name, "rule": self.rule, "outputs": self.outputs, "valid": valid}

    def __contains__(self, size: object) -> bool:
        return isinstance(size, Integral) and self.sizes.has(int(size))


class Sizes(NamedTuple):
    """One entry for each spatial axis. Each is judged with the others as declared."""

    axes: list[AxisSizes]
    note: str | None = None

    def to_json(self, up_to: int | None = None) -> dict[str, Any]:
        return {"axes": [axis.to_json(up_to) for axis in self.axes], "note": self.note}

    def text(self, up_to: int | None = None) -> str:
        lines = []
        for axis in self.axes:
            lines.append(f"{axis.name}: {axis.rule}")
            lines += [f"   {name} = {formula}" for name, formula in axis.outputs.items()]
            if axis.declared not in axis and not axis.sizes.empty:
                nearest = listing(axis.sizes.nearest(axis.declared), "or")
                lines.append(f"   the declared {axis.declared} does not work; try {nearest}")
            if up_to:
                listed = ", ".join(map(str, axis.valid(up_to)))
                lines.append(f"   up to {up_to}: {listed or 'none'}")
        if any("j" in axis.rule for axis in self.axes):
            lines.append("for j = 0, 1, 2, …")
        if self.note:
            lines.append(f"note: {self.note}")
        return "\n".join(map(printable, lines)) or "the input has no spatial axes"

    def __str__(self) -> str:
        return self.text()


def sizes(graph: Graph) -> Sizes:
    conditions = conditions_of(graph.nodes)
    hopeless = any(
        not (each.holds or each.left.formulas or each.right.formulas) for each in conditions
    )
    axes = []
    for axis in graph.axes:
        valid = SizeSet.between(1, 1) if hopeless else solve(conditions, axis)
        outputs = {
            name: _as_function(formulas[0], valid)
            for name, node in graph.outputs.items()
            for size in node.dims
            if len(formulas := size.along(axis)) == 1
        }
        axes.append(AxisSizes(axis.name, axis.size, axis.dynamic, valid, outputs))
    unsettled = any(
        node.broken and each.keeps_shape for node in graph.nodes for each in node.conditions
    )
    note = (
        "the network runs at these sizes, but its weights will fit only some; declare one to see "
        "which"
    )
    return Sizes(axes, note if unsettled else None)


def conditions_of(nodes: Iterable[Node]) -> list[Condition]:
    """Past a failure at the declared size no weights exist, so none need keep their shape."""
    return [
        condition
        for node in nodes
        for condition in node.conditions
        if not (node.broken and condition.keeps_shape)
    ]


def solve(conditions: list[Condition], axis: Axis) -> SizeSet:
    try:
        return valid_sizes(conditions, axis, limits.SIZE_RULE_PIECES)
    except TooIntricateError:
        what = f"the number of pieces in the rule for {axis.name}"
        raise past_limit(what, limits.SIZE_RULE_PIECES) from None


def _as_function(formula: Formula, valid: SizeSet) -> str:
    """The formula, in its plainest form that is right at every valid size."""
    if valid.empty:
        return str(formula)
    runs = list(valid.runs(1, valid.start + valid.period))
    first, last = runs[0][0], runs[-1][1] - 1
    if not valid.cycle and formula.at(first) == formula.at(last):
        return str(formula.at(first))
    lone_sizes = all(stop == start + 1 for start, stop in runs) and not valid.gapless
    if lone_sizes and valid.period % formula.period == 0 and formula.slope.denominator == 1:
        slope = int(formula.slope)
        plain = Formula(formula.axis, (), slope, formula.at(first) - slope * first)
        if all(plain.at(start) == formula.at(start) for start, _ in runs):
            return str(plain)
    return str(formula)
