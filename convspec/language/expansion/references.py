"""The tensors and layers that one layer's options refer to."""

from typing import NamedTuple

from convspec.diagnostics import Diagnostic, Span, SpecError, error
from convspec.diagnostics.wording import choices, count, past_limit, quoted
from convspec.graph import Node, Scope
from convspec.language.expansion.context import Context, known
from convspec.language.expansion.items import Item
from convspec.language.expansion.names import Binding, Frame
from convspec.language.tree import Sequence
from convspec.support import limits


class _Operand(NamedTuple):
    binding: Binding
    path: str
    span: Span


def find(frame: Frame, item: Item, option: str, path: str, index: int = 0) -> list[Binding]:
    """Only a join's operand may name several layers."""
    try:
        return frame.find_all(path) if option == "of" else [frame.find(path)]
    except SpecError as problem:
        raise problem.at(_element_span(item, option, index)) from None


def find_at(frame: Frame, path: str, span: Span) -> Binding:
    try:
        return frame.find(path)
    except SpecError as problem:
        raise problem.at(span) from None


def sources(
    frame: Frame, item: Item, paths: tuple[str, ...] | None, chained: bool
) -> list[Node | None]:
    """What a layer reads. A `chained` copy reads the one before it in place of the first path."""
    wanted = item.block.inputs if item.block else ("input",)
    paths = ("previous", *(paths or ())[1:]) if chained or not paths else paths
    if len(paths) != len(wanted) and (item.layer or (item.block and item.block.complete)):
        message = f"{quoted(item.key.text)} reads {count(len(wanted), 'tensor')}, not {len(paths)}"
        help = (
            f"give `from` one name for each of {choices(wanted, 'and')}"
            if item.block
            else "join them first, with `add` or `concat`"
        )
        raise error("bad-value", message, help, option="from")
    return [find(frame, item, "from", path, index)[0].tensor for index, path in enumerate(paths)]


def shared(frame: Frame, item: Item, path: str) -> Scope:
    ((tensor, scope, *_),) = find(frame, item, "share", path)
    known(tensor)
    if scope is None or scope.kind == "input" or (scope.is_copies and not scope.children):
        raise error("share-mismatch", f"{quoted(path)} has no weights to share", option="share")
    return scope.children[-1] if scope.is_copies else scope


def operands(
    context: Context, paths: tuple[str, ...], item: Item, frame: Frame, scope: Scope
) -> tuple[Node, ...]:
    """A join's operands. Notes on the scope where each is named."""
    found: list[_Operand] = []
    if len(paths) == 1 and "*" not in paths[0].split("."):
        found.append(_Operand(frame.find("previous"), "previous", item.key.span))
    lookups = [
        context.attempt(scope, find, frame, item, "of", path, index)
        for index, path in enumerate(paths)
    ]
    for index, bindings in enumerate(lookups):
        found += [
            _Operand(each, paths[index], _element_span(item, "of", index))
            for each in known(bindings)
        ]
    context.operands += len(found)
    if context.operands > limits.OPERANDS:
        raise past_limit("the number of operands of all joins", limits.OPERANDS)
    found = _without_omitted(found, item)
    tensors = tuple(known(binding.tensor) for binding, _, _ in found)
    for binding, path, span in found:
        if binding.left_out and tensors.count(known(binding.tensor)) > 1:
            message = (
                f"{quoted(path)} is left out, so {quoted(item.key.text)} gets one tensor twice"
            )
            note = (
                "the name of a layer that is left out stands for the tensor that it would have read"
            )
            help = f"give {quoted(path)} `otherwise: omit`, or give this layer the same `when`"
            raise error("same-tensor-twice", message, help, span, notes=[note])
    _warn_of_doubts(context, found, scope)
    scope.operand_spans = tuple(span for _, _, span in found)
    return tensors


def _without_omitted(found: list[_Operand], item: Item) -> list[_Operand]:
    kept = [each for each in found if each.binding.otherwise != "omit"]
    if not kept:
        message = f"every operand of {quoted(item.key.text)} is omitted"
        raise error("bad-value", message, "give this layer a `when` too", option="of")
    if kept[0] is not found[0] and item.kind in ("sub", "div"):
        message = f"{quoted(item.key.text)} cannot omit its first operand, {quoted(found[0].path)}"
        raise error("bad-value", message, "give this layer the same `when`", found[0].span)
    return kept


def _warn_of_doubts(context: Context, found: list[_Operand], join: Scope) -> None:
    """The two places where a join reads as one network and means another."""
    for binding, path, span in found:
        if binding.left_out and binding.otherwise is None and len(found) > 2:
            stand_in = quoted(known(binding.tensor).scope.path)
            message = f"{quoted(path)} is left out, so `{join.kind}` gets {stand_in} in its place"
            help = (
                f"to drop the branch, give {quoted(path)} `otherwise: omit`\n"
                f"if a skip connection is meant, give it `otherwise: pass`"
            )
            context.warn(join, Diagnostic("left-out-operand", message, help, span))
        if binding.scope and "*" in path.split("."):
            for copies in context.doubtful_chains.intersection(binding.scope.lineage()):
                if f".{copies.name}.*" in f".{path}":
                    message = (
                        f"the copies of {quoted(copies.name)} are a chain: `from` feeds only the "
                        f"first, and each other reads the copy before it"
                    )
                    help = (
                        "for branches that all read the same tensor, add `parallel: true`\n"
                        "if the chain is meant, add `parallel: false`"
                    )
                    notes = (f"line {span.line} joins them, as {quoted(path)}",)
                    warning = Diagnostic("chained-branches", message, help, None, notes)
                    context.warn(copies.children[0], warning._replace(option="from"))


def _element_span(item: Item, option: str, index: int) -> Span:
    entry = item.options.get(option) or item.placement.get(option)
    if entry and isinstance(entry.value, Sequence):
        return entry.value.items[index].span
    return entry.span if entry else item.key.span
