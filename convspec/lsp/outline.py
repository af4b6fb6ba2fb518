"""The outline: inputs, vars, blocks and layers."""

from lsprotocol import types
from lsprotocol.types import SymbolKind

from convspec.language.expansion.items import Item
from convspec.language.tree import Mapping, Scalar, Tree, fold
from convspec.lsp.draft import Draft
from convspec.lsp.hints import label


def outline(draft: Draft) -> list[types.DocumentSymbol]:
    if not isinstance(draft.tree, Mapping):
        return []
    written = draft.checked.written if draft.checked else None
    symbols = []
    for key, value in draft.tree.entries:
        section, children = fold(key.text), []
        if section == "layers" and written:
            children = _layers(draft, written.layers)
        elif section == "blocks" and written and isinstance(value, Mapping):
            children = [
                _symbol(draft, name, body, SymbolKind.Class, _layers(draft, block.items))
                for name, body in value.entries
                if (block := written.blocks.get(fold(name.text)))
            ]
        elif isinstance(value, Mapping):
            icon = SymbolKind.Variable if section == "vars" else SymbolKind.Property
            children = [_symbol(draft, name, each, icon, []) for name, each in value.entries]
        symbols.append(_symbol(draft, key, value, SymbolKind.Namespace, children))
    return symbols


def _layers(draft: Draft, items: list[Item]) -> list[types.DocumentSymbol]:
    symbols = []
    for item in items:
        if item.kind:
            children = _layers(draft, item.children or [])
            symbol = _symbol(draft, item.key, item.tree, SymbolKind.Function, children)
            name = item.placement["name"].value if "name" in item.placement else None
            if isinstance(name, Scalar) and name.text:
                symbol.name = f"{name.text} ({item.kind})"
            symbol.detail = label(draft, item)
            symbols.append(symbol)
    return symbols


def _symbol(
    draft: Draft, key: Scalar, body: Tree, icon: SymbolKind, children: list[types.DocumentSymbol]
) -> types.DocumentSymbol:
    text = draft.text
    whole = text.between(text.start(key.span), max(text.end(key.span), text.end_of(body)))
    # Editors refuse a symbol whose name is blank.
    name = key.text.strip() or repr(key.text)
    return types.DocumentSymbol(name, icon, whole, text.range(key.span), children=children)
