"""Quick fixes. Each is made on a copy of the text, and offered only if the copy is as intended."""

import re
from collections.abc import Iterator

from lsprotocol import types

from convspec.diagnostics import Diagnostic, Repair
from convspec.diagnostics.wording import nearest
from convspec.language.models import InputAxis, input_shape
from convspec.language.tree import Scalar, Sequence, Tree
from convspec.lsp.buffer import Buffer
from convspec.lsp.cursor import entry_at
from convspec.lsp.patching import patch, reads_as
from convspec.lsp.positions import Edit
from convspec.lsp.problems import published


def quick_fixes(buffer: Buffer, chosen: types.Range) -> list[types.CodeAction]:
    """For the diagnostics on the chosen lines."""
    actions = {}
    for diagnostic in buffer.diagnostics:
        shown = published(buffer, diagnostic)
        if shown.range.start.line > chosen.end.line or shown.range.end.line < chosen.start.line:
            continue
        for title, edits in _fixes(buffer, diagnostic):
            changes = [types.TextEdit(buffer.text.between(a, b), new) for a, b, new in edits]
            actions[tuple(edits)] = types.CodeAction(
                title[0].upper() + title[1:],
                types.CodeActionKind.QuickFix,
                diagnostics=[shown],
                edit=types.WorkspaceEdit({buffer.uri: changes}),
            )
    return list(actions.values())


def _fixes(buffer: Buffer, diagnostic: Diagnostic) -> Iterator[tuple[str, list[Edit]]]:
    for repair in diagnostic.repairs:
        if repair.inputs and (edits := _new_inputs(buffer, repair.inputs)):
            is_shape = repair.text[0].isdigit()
            yield f"use an input of {repair.text}" if is_shape else repair.text, edits
        elif edits := _new_spec(buffer, repair):
            yield repair.text, edits
    if edit := _respelling(buffer, diagnostic):
        yield f"change to `{edit.text}`", [edit]


def _new_spec(buffer: Buffer, repair: Repair) -> list[Edit]:
    if not repair.spec or not buffer.tree:
        return []
    edits = patch(buffer.text, buffer.tree, repair.spec)
    tree = _copy(buffer, edits).tree
    return edits if tree and reads_as(tree, repair.spec) else []


def _new_inputs(buffer: Buffer, inputs: dict[str, str]) -> list[Edit]:
    """A size that is written as a var is changed in the var, unless that breaks something else."""
    if not buffer.checked:
        return []
    declared = buffer.checked.document.inputs
    wanted = {name: input_shape(shape) for name, shape in inputs.items()}
    for in_vars in (True, False):
        edits = {
            edit
            for name, axes in wanted.items()
            if (options := declared[name].options)
            for edit in _shape_edits(
                buffer, declared[name].entries["shape"].value, options.shape, axes, in_vars
            )
        }
        checked = _copy(buffer, list(edits)).checked
        if checked and not any(node.failure for node in checked.graph.nodes):
            given = checked.document.inputs.items()
            shapes = {name: each.options.shape for name, each in given if each.options}
            if shapes == wanted and checked.whole >= buffer.checked.whole:
                return sorted(edits)
    return []


def _shape_edits(
    buffer: Buffer,
    tree: Tree,
    old: tuple[InputAxis, ...],
    new: tuple[InputAxis, ...],
    in_vars: bool,
) -> Iterator[Edit]:
    text = buffer.text
    if not isinstance(tree, Sequence) or len(tree.items) != len(new):
        if old != new:
            yield Edit(text.start(tree.span), text.end_of(tree), "x".join(map(str, new)))
        return
    for item, before, after in zip(tree.items, old, new, strict=True):
        if before == after:
            continue
        var = re.fullmatch(r"(\w+=)?\$(\w+)", item.text) if isinstance(item, Scalar) else None
        if in_vars and var and (entry := entry_at(buffer.tree, "vars", var[2])):
            yield Edit(text.start(entry[1].span), text.end_of(entry[1]), str(after.size))
        else:
            yield Edit(text.start(item.span), text.end_of(item), str(after))


def _respelling(buffer: Buffer, diagnostic: Diagnostic) -> Edit | None:
    """The word that the help suggests, if that mends the error and brings none at its place."""
    span = diagnostic.span
    suggested = re.fullmatch(r"did you mean `(.+)`\?", diagnostic.help or "")
    if not span or not suggested or not buffer.holds(span):
        return None
    text = buffer.text
    found = re.compile(r"\$?[\w-]+").finditer(text.string, text.start(span), text.end(span))
    words = {word[0]: word for word in found if word[0] != suggested[1]}
    slip = nearest(suggested[1], words, 0)
    if not slip:
        return None
    edit = Edit(*words[slip].span(), suggested[1])
    left = {(each.line, each.column, each.code) for each in _copy(buffer, [edit]).diagnostics}
    return None if (span.line, span.column, diagnostic.code) in left else edit


def _copy(buffer: Buffer, edits: list[Edit]) -> Buffer:
    return buffer.with_text(buffer.text.edited(edits))
