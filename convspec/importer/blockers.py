"""The error for a model that does not import: every cause, and where to cut before them."""

import shlex
from collections.abc import Iterable

from convspec.diagnostics import Diagnostic, SpecError
from convspec.diagnostics.wording import count, listing, quoted
from convspec.importer.model import BlockerError, OnnxModel, Operator
from convspec.support import limits

_MANUAL = "the manual's page on importing lists what does not import"
_MOST_OUTPUTS = 24


def refusal(model: OnnxModel, blockers: Iterable[BlockerError]) -> SpecError:
    """Each cause is reported once, at its first node."""
    order = {operator: index for index, operator in enumerate(model.operators)}
    causes: dict[tuple[str, str], dict[Operator, BlockerError]] = {}
    for blocker in sorted(blockers, key=lambda each: order.get(each.operator, 0)):
        cause = blocker.operator.type, blocker.reason
        causes.setdefault(cause, {}).setdefault(blocker.operator, blocker)
    problems = [_problem(*same.values()) for same in causes.values()][: limits.REPORTED_ERRORS]
    tensors = _tensors_before(model, {operator for same in causes.values() for operator in same})
    if 0 < len(tensors) <= _MOST_OUTPUTS and not model.is_module:
        note = f"what comes before imports with `--outputs {shlex.quote(','.join(tensors))}`"
        problems[-1] = problems[-1]._replace(notes=(*problems[-1].notes, note))
    return SpecError(problems)


def _problem(first: BlockerError, *others: BlockerError) -> Diagnostic:
    message = f"cannot import {first.operator}: {first.reason}"
    problem = Diagnostic("unsupported-operator", message, first.help or _MANUAL)
    if not others:
        return problem
    nodes = listing((quoted(each.operator.label, 200) for each in others), most=3)
    return problem._replace(notes=(f"so too {count(len(others), 'more node')}: {nodes}",))


def _tensors_before(model: OnnxModel, blocked: set[Operator]) -> list[str]:
    """The last tensors that depend on no blocked operator, and that nothing else makes needless."""
    after: set[str] = set()
    wanted = [*model.outputs]
    for operator in model.operators:
        if operator in blocked or not after.isdisjoint(operator.inputs):
            after.update(operator.outputs)
            wanted += operator.inputs
    made = {name for operator in model.operators for name in operator.outputs if name}
    return [name for name in dict.fromkeys(wanted) if name in made and name not in after]
