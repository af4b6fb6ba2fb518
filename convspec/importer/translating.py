"""From a model's operators to a list of layers."""

from typing import NamedTuple

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import count, quoted
from convspec.importer import layouts
from convspec.importer.draft import Draft
from convspec.importer.layer import Layer, View, needed
from convspec.importer.operators import TRANSLATORS, tokens
from convspec.importer.probing import Survey
from convspec.importer.source import Operator, Source
from convspec.support import limits

_REORDERING = ("reshape", "channel_shuffle")


class Translation(NamedTuple):
    """`channels_last` tells of the model's inputs, and `moved` names outputs that had them last."""

    layers: list[Layer]
    outputs: dict[str, Layer]
    views: dict[str, View]
    channels_last: bool
    moved: list[str]


def need_known_operators(source: Source) -> None:
    """Reports each unknown type of operator once, at its first node."""
    unknown: dict[str, list[Operator]] = {}
    for operator in source.operators:
        if operator.type not in TRANSLATORS:
            unknown.setdefault(operator.type, []).append(operator)
    problems = [
        first.problem("a spec has no such layer")._replace(
            notes=(f"the model has {count(len(others), 'more node')} of this type",) * bool(others)
        )
        for first, *others in unknown.values()
    ]
    if problems:
        raise SpecError(problems[: limits.REPORTED_ERRORS])


def translate(source: Source, survey: Survey) -> Translation:
    """Nothing in a model says where its channels are. Both readings are exact if they succeed, and
    the right one needs fewer layers to reorder values."""
    images = [port for port in survey.ports.values() if len(port.axes) > 1 and not port.is_tokens]
    readings = [
        last
        for last in ((False, True) if images else (False,))
        if not any(port.axes[-1 if last else 0].name for port in images)
    ]
    successes: list[tuple[int, Translation]] = []
    failures: list[tuple[int, SpecError]] = []
    for last in readings or [False]:
        draft = Draft(source, survey.probes)
        try:
            translation = _translate(draft, survey, last)
        except SpecError as problem:
            failures.append((len(draft.views), problem))
            continue
        effort = sum(layer.kind in _REORDERING for layer in translation.layers)
        successes.append((effort + len(translation.moved) * (not last), translation))
        if not successes[-1][0]:
            break
    if not successes:
        raise max(failures, key=lambda failure: failure[0])[1]
    return min(successes, key=lambda success: success[0])[1]


def _translate(draft: Draft, survey: Survey, channels_last: bool) -> Translation:
    for name, port in survey.ports.items():
        last = channels_last and not port.is_tokens
        axes = (port.axes[-1], *port.axes[:-1]) if last else port.axes
        options = {"shape": [str(axis) if axis.name else axis.size for axis in axes]}
        operator = Operator("input", name, [], [name], {}, ())
        layer = draft.add(
            "input",
            operator,
            [],
            draft.shapes(name, last),
            options=options | ({"dtype": "int64"} if port.is_tokens else {}),
        )
        if port.is_tokens:
            tokens.start(draft, name, layer)
        else:
            draft.bind(operator, layer, last)
    for operator in draft.source.operators:
        if any(name in draft.tokens for name in operator.inputs):
            tokens.translate(draft, operator)
        elif operator not in draft.taken:
            _need_only_first_result(draft, operator)
            TRANSLATORS[operator.type](draft, operator)
    for name in draft.tokens.keys() & draft.source.outputs:
        raise error("unsupported-operator", f"the output {quoted(name)} is made of tokens")
    found = {name: layouts.natural(draft, name) for name in draft.source.outputs}
    outputs = {name: layer for name, (layer, _) in found.items()}
    layers = needed(draft.layers, outputs.values())
    for layer in layers:
        if layer.refusal:
            raise SpecError([layer.refusal])
    moved = [name for name, (_, last) in found.items() if last]
    return Translation(layers, outputs, draft.views, channels_last, moved)


def _need_only_first_result(draft: Draft, operator: Operator) -> None:
    for name in operator.outputs[1:] if operator.type != "Split" else ():
        if name and (name in draft.source.readers or name in draft.source.outputs):
            raise operator.refuse(f"a layer has one result, and {quoted(name)} is a second")
