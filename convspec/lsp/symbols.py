"""The outline: inputs, vars, blocks and layers."""

from lsprotocol import types
from lsprotocol.types import SymbolKind

from convspec.language.expansion.items import Item
from convspec.language.tree import Mapping, Scalar, Tree, fold
from convspec.lsp.buffer import Buffer
from convspec.lsp.hints import label


def outline(buffer: Buffer) -> list[types.DocumentSymbol]:
    if not isinstance(buffer.tree, Mapping):
        return []
    written = buffer.checked.written if buffer.checked else None
    symbols = []
    for key, value in buffer.tree.entries:
        section, children = fold(key.text), []
        if section == "layers" and written:
            children = _layers(buffer, written.layers)
        elif section == "blocks" and written and isinstance(value, Mapping):
            children = [
                _symbol(buffer, name, body, SymbolKind.Class, _layers(buffer, block.items))
                for name, body in value.entries
                if (block := written.blocks.get(fold(name.text)))
            ]
        elif isinstance(value, Mapping):
            icon = SymbolKind.Variable if section == "vars" else SymbolKind.Property
            children = [_symbol(buffer, name, each, icon, []) for name, each in value.entries]
        symbols.append(_symbol(buffer, key, value, SymbolKind.Namespace, children))
    return symbols


def _layers(buffer: Buffer, items: list[Item]) -> list[types.DocumentSymbol]:
    symbols = []
    for item in items:
        if item.kind:
            children = _layers(buffer, item.children or [])
            symbol = _symbol(buffer, item.key, item.tree, SymbolKind.Function, children)
            name = item.placement["name"].value if "name" in item.placement else None
            if isinstance(name, Scalar) and name.text:
                symbol.name = f"{name.text} ({item.kind})"
            symbol.detail = label(buffer, item)
            symbols.append(symbol)
    return symbols


def _symbol(
    buffer: Buffer, key: Scalar, body: Tree, icon: SymbolKind, children: list[types.DocumentSymbol]
) -> types.DocumentSymbol:
    text = buffer.text
    whole = text.between(text.start(key.span), max(text.end(key.span), text.end_of(body)))
    # Editors refuse a symbol whose name is blank.
    name = key.text.strip() or repr(key.text)
    return types.DocumentSymbol(name, icon, whole, text.range(key.span), children=children)
