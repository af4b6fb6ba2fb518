"""A client of the real server, in its own process, with plain calls for the tests."""

import asyncio
import re
import sys
from collections import defaultdict
from itertools import count

from lsprotocol import types
from pytest_lsp import ClientServerConfig, LanguageClient, client_capabilities

#: Where the cursor is, in a test's text.
CURSOR = "‸"
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_PATIENCE = 300


class Editor:
    def __init__(self, folder, encoding="utf-16"):
        self.folder = folder
        self.encoding, self.unit = _UNITS[encoding]
        self.files, self.published = [], defaultdict(list)
        self._runner, self._numbers = asyncio.Runner(), count()
        command = [sys.executable, "-m", "convspec", "lsp"]
        self.client = self.wait(ClientServerConfig(command, self._client).start())
        capabilities = client_capabilities("neovim")
        capabilities.general = types.GeneralClientCapabilities(position_encodings=[encoding])
        self.wait(self.client.initialize_session(types.InitializeParams(capabilities)))

    def _client(self):
        client = LanguageClient()
        client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published[params.uri].append(params)
        )
        client.feature(types.WORKSPACE_INLAY_HINT_REFRESH)(lambda params: None)
        client.feature(types.WINDOW_SHOW_MESSAGE)(lambda params: client.messages.append(params))
        return client

    def wait(self, call):
        return self._runner.run(asyncio.wait_for(call, _PATIENCE))

    def open(self, text, name=None):
        self.files.append(File(self, self.folder / (name or f"{next(self._numbers)}.yaml"), text))
        return self.files[-1]

    def quit(self):
        self.wait(self.client.shutdown_session())
        self.wait(self.client.stop())
        self._runner.close()
        assert not self.client.messages, self.client.messages


class File:
    def __init__(self, editor, path, text):
        self.editor, self.client, self.path = editor, editor.client, path
        self.uri, self.version = path.as_uri(), 1
        self.id = types.TextDocumentIdentifier(self.uri)
        self._take(text)
        item = types.TextDocumentItem(self.uri, "yaml", self.version, self.text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def _take(self, text):
        self.text = text.replace(CURSOR, "")
        *above, line = re.split("\r\n|[\r\n]", text.partition(CURSOR)[0])
        units = len(line.encode(self.editor.encoding, "surrogatepass")) // self.editor.unit
        self.cursor = types.Position(len(above), units)

    def change(self, text):
        self._take(text)
        self.version += 1
        self.client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(self.version, self.uri),
                [types.TextDocumentContentChangeWholeDocument(self.text)],
            )
        )
        return self

    def save(self):
        self.path.write_text(self.text, "utf-8")
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(self.id))

    def close(self):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.id))

    def offset(self, position):
        start = [0, *(each.end() for each in re.finditer("\r\n|[\r\n]", self.text))][position.line]
        encoded = self.text[start:].encode(self.editor.encoding)
        return start + len(
            encoded[: position.character * self.editor.unit].decode(self.editor.encoding)
        )

    def at(self, range):
        return self.text[self.offset(range.start) : self.offset(range.end)]

    def edited(self, edits):
        text = self.text
        for edit in sorted(edits, key=lambda each: each.range.start, reverse=True):
            start, end = self.offset(edit.range.start), self.offset(edit.range.end)
            text = text[:start] + edit.new_text + text[end:]
        return text

    @property
    def whole(self):
        return types.Range(types.Position(0, 0), types.Position(len(self.text), 0))

    def publications(self):
        """Everything published for the file. The server does that before it answers."""
        self.outline()
        return self.editor.published[self.uri]

    def diagnostics(self):
        last = self.publications()[-1]
        assert last.version == self.version
        return list(last.diagnostics)

    def hints(self):
        """Each label without its arrow, by the text of its line up to the hint."""
        asked = types.InlayHintParams(self.id, self.whole)
        found = self.editor.wait(self.client.text_document_inlay_hint_async(asked))
        return [
            (self.at(types.Range(types.Position(at.line, 0), at)).strip(), hint.label[2:])
            for hint in sorted(found or [], key=lambda each: each.position)
            for at in [hint.position]
        ]

    def fixes(self):
        """The text after each quick fix, by its title."""
        asked = types.CodeActionParams(self.id, self.whole, types.CodeActionContext([]))
        found = self.editor.wait(self.client.text_document_code_action_async(asked))
        return {each.title: self.edited(each.edit.changes[self.uri]) for each in found or []}

    def hover(self):
        asked = types.HoverParams(self.id, self.cursor)
        found = self.editor.wait(self.client.text_document_hover_async(asked))
        return found and found.contents.value

    def completions(self):
        asked = types.CompletionParams(self.id, self.cursor)
        found = self.editor.wait(self.client.text_document_completion_async(asked))
        return {each.label: each for each in found or []}

    def definition(self):
        asked = types.DefinitionParams(self.id, self.cursor)
        return self.editor.wait(self.client.text_document_definition_async(asked))

    def outline(self):
        asked = types.DocumentSymbolParams(self.id)
        return self.editor.wait(self.client.text_document_document_symbol_async(asked))
