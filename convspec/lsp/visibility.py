"""The layers and the variables that can be named at a place in a spec."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from convspec.diagnostics import Span
from convspec.graph import Node, Scope
from convspec.language.expansion.blocks import Block
from convspec.language.expansion.items import Item
from convspec.language.expressions import UNKNOWN
from convspec.language.tree import Scalar
from convspec.lsp.cursor import Cursor, entry_at
from convspec.lsp.grammar import Expected


class NamedLayer(NamedTuple):
    """`scopes` has each layer that it stands for, and none in a block that is not used yet."""

    span: Span
    scopes: list[Scope]

    @property
    def tensor(self) -> Node | None:
        output = self.scopes[0].output if self.scopes else None
        return None if output is None or output.broken else output

    def parts(self) -> dict[str, "NamedLayer"]:
        """What may follow it after a dot."""
        children = [child for scope in self.scopes for child in scope.children]
        parts = _by_name(children)
        if children and self.scopes[0].is_copies:
            parts["*"] = NamedLayer(self.span, children)
        return parts


class Variable(NamedTuple):
    """`value` is that of the first use. `is_tensor` is for those that take `.channels`."""

    span: Span
    value: Any = UNKNOWN
    is_tensor: bool = False


def layers_in_sight(cursor: Cursor) -> dict[str, NamedLayer]:
    checked = cursor.buffer.checked
    if not checked:
        return {}
    if block := cursor.block:
        items = block.items
        names = {name: NamedLayer(block.span, []) for name in ("input", *block.inputs)}
    else:
        items, nodes = checked.written.layers, checked.graph.inputs
        names = {
            name: NamedLayer(declared.span, [nodes[name].scope] if name in nodes else [])
            for name, declared in checked.document.inputs.items()
        }
    around = cursor.items
    while True:
        here = next((item for item in around if item in items), None)
        earlier = items[: items.index(here)] if here else items
        for item in earlier:
            names |= _names_of(item)
        if earlier:
            names["previous"] = NamedLayer(earlier[-1].key.span, _last_scopes(earlier[-1]))
        if not here or here is around[-1] or not here.children:
            return names
        items = here.children
        names["input"] = names["previous"] = NamedLayer(here.key.span, [])


def layers_to_name(cursor: Cursor) -> dict[str, NamedLayer]:
    """Those in sight, except under `until`, which names a layer of the included spec."""
    item = cursor.items[-1] if cursor.items else None
    if item and item.block and item.until and item.until.span == cursor.word.span:
        return {name: each for inner in item.block.items for name, each in _names_of(inner).items()}
    return layers_in_sight(cursor)


def arg_span(block: Block, name: str) -> Span:
    """Where it is declared, in this file or in an included one."""
    own_name = block.name.rpartition(".")[2]
    path = ("vars", name) if block.is_spec else ("blocks", own_name, "args", name)
    entry = entry_at(block.home.tree, *path)
    return entry[0].span if entry else block.span


def layer_at(cursor: Cursor, path: str) -> NamedLayer | None:
    first, *rest = path.split(".")
    found = layers_to_name(cursor).get(first)
    for part in rest:
        found = found.parts().get(part) if found else None
    return found


def variables_in_sight(cursor: Cursor) -> dict[str, Variable]:
    checked = cursor.buffer.checked
    if not checked:
        return {}
    variables = {}
    for key, _ in checked.document.variable_entries:
        if cursor.section == "vars" and key.span in [each.span for each in cursor.keys]:
            break
        variables[key.text] = Variable(key.span, checked.document.variables.get(key.text, UNKNOWN))
    if block := cursor.block:
        uses = (scope for scope in checked.graph.root.walk() if scope.is_block)
        values = next((scope.options for scope in uses if scope.kind == block.name), {})
        for name in block.args:
            variables[name] = Variable(arg_span(block, name), values.get(name, UNKNOWN))
    for item in cursor.items:
        if "repeat" in item.placement:
            variables["i"] = Variable(item.placement["repeat"].key.span)
    if block or cursor.items:
        layers = layers_in_sight(cursor)
        for name in ("input", "previous", *(block.inputs if block else ())):
            span = layers[name].span if name in layers else cursor.word.span
            variables[name] = Variable(span, is_tensor=True)
    return variables


def meaning_at(cursor: Cursor) -> tuple[str, NamedLayer | Variable] | None:
    """The variable under the cursor, or the layer whose path ends with the part under it."""
    text, span = cursor.buffer.text, cursor.word.span
    written = text.string[text.start(span) : text.end(span)]
    inside = cursor.offset - text.start(span)
    for match in re.finditer(r"\$(\w+)", written):
        if match.start() <= inside <= match.end():
            variable = variables_in_sight(cursor).get(match[1])
            return (match[0], variable) if variable else None
    if cursor.mapping or not Expected.at(cursor).names_a_layer:
        return None
    path = ".".join(cursor.word.text.split(".")[: written[:inside].count(".") + 1])
    layer = layer_at(cursor, path)
    return (path, layer) if layer else None


def _names_of(item: Item) -> dict[str, NamedLayer]:
    """The names as written, which need no expansion, and then those that expansion gave."""
    names = {name: NamedLayer(span, []) for name, span in _written_names(item)}
    return names | _by_name([scope for use in item.uses for scope in use])


def _written_names(item: Item) -> Iterator[tuple[str, Span]]:
    name = item.placement["name"].value if "name" in item.placement else None
    if isinstance(name, Scalar) and name.text and "$" not in name.text:
        yield name.text, item.key.span
    if item.inline:
        for inner in item.block.items if item.block else item.children or ():
            yield from _written_names(inner)


def _by_name(scopes: list[Scope]) -> dict[str, NamedLayer]:
    names: dict[str, NamedLayer] = {}
    for scope in scopes:
        names.setdefault(scope.name, NamedLayer(scope.span, [])).scopes.append(scope)
    return names


def _last_scopes(item: Item) -> list[Scope]:
    return item.uses[0][-1:] if item.uses else []
