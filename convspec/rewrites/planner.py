"""Choosing a form for every step, over the whole graph, with the changes of layout priced."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from convspec.backends.onnx.steps import Program, Step
from convspec.graph import Node
from convspec.rewrites import slicing
from convspec.rewrites.form import PORTABLE, Form, Layout, Sliced
from convspec.rewrites.phases import convolution, linear, passing
from convspec.rewrites.phases.layout import finest, is_usable, whole
from convspec.rewrites.rows import forms as rows
from convspec.rewrites.rows.layout import Rows

#: A form for each step.
Plan = list[Form]
#: The cheapest ways to reach this many sets of layouts are kept.
_BEAM = 100
_State = tuple[tuple[Node, Layout], ...]


class Prices(NamedTuple):
    form: Callable[[int, Form], float]
    conversion: Callable[[tuple[int, ...], Layout, Layout], float]


class _Path(NamedTuple):
    cost: float
    form: Form = PORTABLE
    before: "_Path | None" = None


class Planner:
    """`kinds[i]` is the same number for steps that do the same work, and share their prices."""

    def __init__(self, program: Program, batch: int) -> None:
        self.batch = batch
        self.program = program
        self.examples: list[Step] = []
        numbers: dict[Hashable, int] = {}
        self.kinds = []
        for step in program.steps:
            self.kinds.append(numbers.setdefault(describe(step), len(numbers)))
            self.examples += [step] * (len(self.examples) < len(numbers))
        self._last_reader = {source: step for step in program.steps for source in operands_of(step)}
        self._forms: dict[tuple[int, tuple[Layout, ...]], list[Form]] = {}

    def forms(self, kind: int, layouts: tuple[Layout, ...]) -> list[Form]:
        """The forms worth trying on operands that are in these layouts."""
        if (kind, layouts) not in self._forms:
            self._forms[kind, layouts] = [
                PORTABLE,
                *_forms(self.examples[kind], layouts, self.batch),
            ]
        return self._forms[kind, layouts]

    def cheapest(self, prices: Prices) -> Plan:
        """A state is the layout of each tensor that is still needed, unless it is plain."""
        outputs = set(self.program.outputs.values())
        paths: dict[_State, _Path] = {(): _Path(0)}
        for step, kind in zip(self.program.steps, self.kinds, strict=True):
            reached: dict[_State, _Path] = {}
            operands, result = operands_of(step), step.result
            for state, path in paths.items():
                layouts = tuple(map(dict(state).get, operands))
                kept = tuple(entry for entry in state if self._last_reader[entry[0]] is not step)
                for form in self.forms(kind, layouts):
                    cost = path.cost + prices.form(kind, form)
                    for source, layout in zip(operands, layouts, strict=True):
                        if layout != form.reads:
                            cost += prices.conversion(source.shape, layout, form.reads)
                    if form.writes and result in outputs:
                        cost += prices.conversion(result.shape, form.writes, None)
                    after = (
                        (*kept, (result, form.writes))
                        if form.writes and result in self._last_reader
                        else kept
                    )
                    if after not in reached or cost < reached[after].cost:
                        reached[after] = _Path(cost, form, path)
            paths = dict(sorted(reached.items(), key=lambda entry: entry[1].cost)[:_BEAM])
        plan, last = [], paths[()]
        while last.before:
            plan.append(last.form)
            last = last.before
        return plan[::-1]


def describe(step: Step) -> str:
    """What a step computes, without the names of its weights."""
    fields = {key: getattr(value, "shape", value) for key, value in vars(step.node.op).items()}
    shapes = [(node.shape, node.dynamic) for node in (*step.inputs, step.node)]
    return repr((type(step.node.op).__name__, fields if step.inputs else None, shapes))


def is_fixed(step: Step) -> bool:
    """Phases need sizes that are known now."""
    return not any(node.dynamic for node in (*step.inputs, step.node))


def _forms(step: Step, layouts: tuple[Layout, ...], batch: int) -> Iterator[Form]:
    operands = operands_of(step)
    yield from linear.forms(step)
    if not operands or operands[0].is_tokens or not operands[0].spatial or not is_fixed(step):
        return
    if any(source.shape[1:] != operands[0].shape[1:] for source in operands):
        return
    inner = tuple(layout.inner if isinstance(layout, Sliced) else layout for layout in layouts)
    yield from _family_forms(step, inner, batch)
    if (slices := slicing.count_slices(step, batch)) > 1:
        for form in (PORTABLE, *_family_forms(step, inner, batch // slices)):
            yield slicing.sliced(form, slices)


def _family_forms(step: Step, layouts: tuple[Layout, ...], batch: int) -> Iterator[Form]:
    sizes = step.inputs[0].shape[1:]
    in_rows = [layout for layout in layouts if isinstance(layout, Rows)]
    for reads in dict.fromkeys(in_rows or [Rows.in_order(len(sizes))] * bool(step.node.macs)):
        yield from rows.forms(step, reads, batch)
    held = [
        layout if layout and not isinstance(layout, Rows | Sliced) else whole(sizes)
        for layout in layouts
    ]
    choices = held if len(held) == 1 else [*(finest([each]) for each in held), finest(held)]
    for splits in dict.fromkeys([*choices, whole(sizes)]):
        if is_usable(splits, sizes):
            yield from convolution.forms(step, splits)
            yield from passing.forms(step, splits)


def operands_of(step: Step) -> tuple[Node, ...]:
    """A `like` input gives only its size, which is known wherever there are phases."""
    return step.inputs[: len(step.node.operands)]
