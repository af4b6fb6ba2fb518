"""From a model's operators to a list of layers."""

from typing import NamedTuple

import numpy as np
import onnx

from convspec.diagnostics import error
from convspec.diagnostics.wording import quoted
from convspec.importer import arranging, blockers, choosing
from convspec.importer.axis_layout import MOST_AXES, ArrayShape, AxisLayout
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import FIX_THE_SIZE, DraftLayer, View, needed
from convspec.importer.input_layouts import has_channels_last
from convspec.importer.model import BlockerError, OnnxModel, Operator
from convspec.importer.operators import TRANSLATORS, adaptive, tokens
from convspec.importer.probing import ModelInput, Survey

_NO_SUCH_LAYER = "a spec has no such layer"


class Translation(NamedTuple):
    """`inputs` and `outputs` are by the model's names. `channels_last` names those that the model
    has with their channels last, and the spec with their channels first. `added_axes` are
    those of size 1 that the spec's outputs have and the model's lack."""

    layers: list[DraftLayer]
    inputs: dict[str, DraftLayer]
    outputs: dict[str, DraftLayer]
    channels_last: set[str]
    added_axes: dict[str, tuple[int, ...]]


def unknown_operators(model: OnnxModel) -> list[BlockerError]:
    """What can be said of a model without running it."""
    unknown = (each for each in model.operators if each.type not in TRANSLATORS)
    return [operator.refuse(_NO_SUCH_LAYER) for operator in unknown]


def translate(model: OnnxModel, survey: Survey) -> Translation:
    """It goes on past an operator that it cannot translate, so as to report them all."""
    draft, found = Draft(model, survey.probes), list[BlockerError]()
    last = {name for name, each in survey.inputs.items() if _is_last(draft, name, each)}
    inputs = {name: _input(draft, name, each, name in last) for name, each in survey.inputs.items()}
    read_by_blockers: list[DraftLayer] = []
    for operator in model.operators:
        draft.operator = operator
        try:
            _translate_one(draft, operator, survey)
        except BlockerError as blocker:
            found.append(blocker)
            read_by_blockers += [draft.views[x].layer for x in operator.inputs if x in draft.views]
            _stand_in(draft, operator)
    draft.operator = None
    # The outputs of a model that takes its channels first stay just as they are.
    may_move = all(
        name in last or layer.rank == 0 or name in draft.tokens for name, layer in inputs.items()
    )
    outputs = {}
    for name in model.outputs:
        if name in draft.tokens:
            raise error("unsupported-operator", f"the output {quoted(name)} is made of tokens")
        if name in draft.views:
            try:
                outputs[name], is_last = _output(draft, name, may_move)
            except BlockerError as blocker:
                found.append(blocker)
                read_by_blockers.append(draft.views[name].layer)
            else:
                last |= {name} if is_last else set()
    layers = needed(draft.layers, [*outputs.values(), *read_by_blockers])
    if found := found + [layer.blocker for layer in layers if layer.blocker]:
        raise blockers.refusal(model, found)
    added = {name: axes for name in outputs if (axes := _missing_axes(draft, draft.views[name]))}
    return Translation(layers, inputs, outputs, last, added)


def _is_last(draft: Draft, name: str, given: ModelInput) -> bool:
    """The channels cannot be a dynamic axis."""
    if given.is_tokens or given.axes[-1].name:
        return False
    shapes = draft.probes[0].shapes
    return bool(given.axes[0].name) or has_channels_last(draft.model, shapes, name)


def _input(draft: Draft, name: str, given: ModelInput, last: bool) -> DraftLayer:
    rank = len(given.axes) + 1
    layout = AxisLayout.last(rank) if last else AxisLayout.first(rank)
    axes = [given.axes[axis - 1] for axis in layout.order[1:]]
    options: dict[str, object] = {"shape": [str(each) if each.name else each.size for each in axes]}
    if given.is_tokens:
        options["dtype"] = "int64"
    operator = Operator("input", name, [], [name], {}, (), onnx.NodeProto())
    layer = draft.add("input", operator, [], draft.shapes(name, layout), options=options)
    if given.is_tokens:
        tokens.start(draft, name, layer)
    else:
        draft.bind(operator, layer, layout)
    return layer


def _translate_one(draft: Draft, operator: Operator, survey: Survey) -> None:
    if operator in draft.taken or adaptive.adaptive_pool(draft, operator):
        return
    if operator.type not in TRANSLATORS and operator.type not in tokens.ARITHMETIC:
        raise operator.refuse(_NO_SUCH_LAYER)
    operands = operator.inputs[:1] if operator.type == "CastLike" else operator.inputs
    data = draft.model.data.intersection(operands)
    if not data.isdisjoint(draft.lost):
        _stand_in(draft, operator)
    elif not data.isdisjoint(draft.tokens):
        tokens.translate(draft, operator)
    elif operator.type not in TRANSLATORS:
        raise operator.refuse(_NO_SUCH_LAYER)
    elif not survey.past_the_probes.isdisjoint(operands):
        raise operator.refuse("what it does changes where a size passes a limit", FIX_THE_SIZE)
    else:
        for name in operator.outputs[1:] if operator.type != "Split" else ():
            if name and (name in draft.model.readers or name in draft.model.outputs):
                raise operator.refuse(f"a layer has one result, and {quoted(name)} is a second")
        TRANSLATORS[operator.type](draft, operator)


def _stand_in(draft: Draft, operator: Operator) -> None:
    """Gives the operators after a blocker something to read, where a layer could have its shape."""
    for index, name in enumerate(operator.outputs):
        shapes: list[ArrayShape] = draft.shapes(name) if name else [()]
        fits = 2 <= len(shapes[0]) <= MOST_AXES + 1 and all(map(all, shapes))
        if fits and [shape[0] for shape in shapes] == draft.batches:
            draft.bind(operator, draft.add("unknown", operator, [], shapes), output=index)
        else:
            draft.views.pop(name, None)
            draft.lost.add(name)


def _output(draft: Draft, name: str, may_move: bool) -> tuple[DraftLayer, bool]:
    """The layer, and whether the model gives it with its channels last."""
    view, classes = draft.views[name], draft.model.class_axes.get(name)
    if added := _missing_axes(draft, view):
        view = View(view.layer, [np.expand_dims(x, added) for x in view.places], view.operator)
        classes = classes if classes is None or classes < 0 else classes + 1
    if choosing.batch_axis(view) != 0:
        raise view.operator.refuse(f"the output {quoted(name)} does not start with the batch axis")
    if view.ndim > MOST_AXES + 1:
        reason = f"the output {quoted(name)} has more than channels and 3 spatial axes"
        raise view.operator.refuse(reason)
    if classes is None:
        is_last = may_move and _has_channels_last(draft, view)
    elif classes % view.ndim in (1, view.ndim - 1):
        is_last = classes % view.ndim != 1
    else:
        raise view.operator.refuse("the ArgMax after it is not over the channels")
    layout = AxisLayout.last(view.ndim) if is_last else AxisLayout.first(view.ndim)
    return arranging.need(draft, view, layout), is_last


def _missing_axes(draft: Draft, view: View) -> tuple[int, ...]:
    """A spec's output has a batch and channels, where a model may have squeezed them away."""
    if view.ndim == 0:
        return (0, 1)
    if choosing.batch_axis(view) is None and max(draft.batches) == 1:
        return (0,)
    return (1,) if view.ndim == 1 else ()


def _has_channels_last(draft: Draft, view: View) -> bool:
    return view.ndim > 2 and choosing.own_layout(draft, view) == AxisLayout.last(view.ndim)
