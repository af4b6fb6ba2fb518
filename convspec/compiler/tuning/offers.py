"""The forms worth trying for a step, given the layouts that its operands are in."""

from collections.abc import Iterator

from convspec.backends.onnx.steps import Step
from convspec.compiler.tuning import slicing
from convspec.compiler.tuning.form import PORTABLE, Form, Layout, Sliced, unsliced
from convspec.compiler.tuning.phases import convolution, linear, passing
from convspec.compiler.tuning.phases.layout import Split, finest, is_usable, whole
from convspec.compiler.tuning.rows import forms as rows
from convspec.compiler.tuning.rows.layout import Rows, in_order
from convspec.compiler.tuning.steps import Accumulating, convolution_of, is_fixed, operands_of


def forms(step: Step, layouts: tuple[Layout, ...], batch: int) -> Iterator[Form]:
    accumulates = isinstance(step.node.op, Accumulating)
    portable = [] if accumulates else [PORTABLE]
    yield from portable
    yield from linear.forms(step)
    operands = operands_of(step)
    if (
        not operands
        or operands[0].dtype == "int64"
        or not operands[0].spatial
        or not is_fixed(step)
    ):
        return
    if not accumulates and any(each.shape[1:] != operands[0].shape[1:] for each in operands):
        return
    inner = tuple(map(unsliced, layouts))
    family_forms = _accumulating_forms if accumulates else _family_forms
    yield from family_forms(step, inner, batch)
    if (slices := slicing.count_slices(step, batch)) > 1:
        for form in (*portable, *family_forms(step, inner, batch // slices)):
            yield slicing.sliced(form, slices)


def _family_forms(step: Step, layouts: tuple[Layout, ...], batch: int) -> Iterator[Form]:
    sizes = step.inputs[0].shape[1:]
    in_rows = [layout for layout in layouts if isinstance(layout, Rows)]
    if not in_rows and step.node.macs and len(sizes) < 3:
        in_rows = [in_order(sizes)]
    for reads in dict.fromkeys(in_rows):
        yield from rows.forms(step, reads, batch)
    held = [_as_phases(layout, sizes) for layout in layouts]
    choices = held if len(held) == 1 else [*(finest([each]) for each in held), finest(held)]
    for splits in dict.fromkeys([*choices, whole(sizes)]):
        if is_usable(splits, sizes):
            yield from convolution.forms(step, splits)
            yield from passing.forms(step, splits)


def _accumulating_forms(step: Step, layouts: tuple[Layout, ...], batch: int) -> Iterator[Form]:
    """From the phases that its input has, or from those that lead to the phases of the sum."""
    sizes, outputs = step.inputs[0].shape[1:], step.node.shape[1:]
    axes = zip(
        _as_phases(layouts[1], outputs), convolution_of(step).windows, whole(sizes), strict=True
    )
    leading = tuple(
        max(Split(split.phases // window.stride), least) for split, window, least in axes
    )
    for splits in dict.fromkeys([_as_phases(layouts[0], sizes), leading, whole(sizes)]):
        if is_usable(splits, sizes):
            yield from convolution.forms(step, splits)


def _as_phases(layout: Layout, sizes: tuple[int, ...]) -> tuple[Split, ...]:
    return layout if layout and not isinstance(layout, Rows | Sliced) else whole(sizes)
