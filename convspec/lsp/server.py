"""The protocol: which files are open, when they are checked, and which function answers what."""

import asyncio
import gc
import io
import sys
import time
from collections.abc import Callable
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from convspec import __version__
from convspec.lsp import completion
from convspec.lsp.buffer import Buffer
from convspec.lsp.cursor import Cursor, cursor_at
from convspec.lsp.definition import definition
from convspec.lsp.fixes import quick_fixes
from convspec.lsp.hints import hints
from convspec.lsp.hover import hover
from convspec.lsp.inbox import Inbox
from convspec.lsp.problems import published
from convspec.lsp.recognition import is_spec
from convspec.lsp.symbols import outline

#: Work waits this many seconds after an edit, and until no message is left unread, so that of a
#: burst only the last edit is checked.
PAUSE = 0.005


class Server(LanguageServer):
    def __init__(self, inbox: Inbox) -> None:
        # Specs are short, and pygls applies a partial edit wrongly after a form feed or the like.
        super().__init__("convspec", __version__, types.TextDocumentSyncKind.Full)
        self._buffers: dict[str, Buffer] = {}
        self._inbox = inbox
        self._watching = asyncio.Lock()
        #: The version of each file that has changed since its diagnostics were sent.
        self._unpublished: dict[str, int | None] = {}
        self._last_edit = 0.0
        self._last_completion: types.CompletionParams | None = None
        #: A file that has once looked like a spec is one until it is closed, whatever is typed.
        self._specs: set[str] = set()

    async def changed(self, *uris: str) -> None:
        for uri in uris:
            file = self.workspace.get_text_document(uri)
            self._buffers[uri] = Buffer(uri, file.path, file.source, file.position_codec)
            self._unpublished[uri] = file.version
        self._last_edit = time.monotonic()
        await self._catch_up()

    async def saved(self, uri: str) -> None:
        """Any other open spec may include the file."""
        await self.changed(*self._specs - {uri})
        workspace = self.client_capabilities.workspace
        if workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)

    def closed(self, uri: str) -> None:
        self._buffers.pop(uri, None)
        if uri in self._specs:
            self._specs.remove(uri)
            self._publish(uri, [], None)

    def spec(self, uri: str) -> Buffer | None:
        """The latest buffer of the file, if it is a spec."""
        buffer = self._buffers.get(uri)
        if buffer and (uri in self._specs or is_spec(buffer)):
            self._specs.add(uri)
            return buffer
        return None

    def answer(
        self, method: str, respond: Callable[[Buffer, Any], Any], options: Any = None
    ) -> None:
        """Requests wait for a burst to end, and are all answered from its last buffer."""

        async def handle(params: Any) -> Any:
            await self._catch_up()
            buffer = self.spec(params.text_document.uri)
            return buffer and respond(buffer, params)

        self.feature(method, options)(handle)

    async def complete(self, params: types.CompletionParams) -> list[types.CompletionItem] | None:
        """Editors filter one answer as the word grows, so it is for the text that they asked about.
        Of several requests in a burst, only the last is worked on."""
        uri = params.text_document.uri
        buffer, self._last_completion = self._buffers.get(uri), params
        await self._catch_up()
        if buffer and params is self._last_completion and self.spec(uri):
            return completion.completions(buffer, params.position)
        return None

    async def _catch_up(self) -> None:
        # One handler watches for the end of a burst, and the others wait their turn.
        async with self._watching:
            while time.monotonic() < self._last_edit + PAUSE or not self._inbox.is_empty:
                await asyncio.sleep(PAUSE / 5)
        while self._unpublished:
            uri, version = self._unpublished.popitem()
            if buffer := self.spec(uri):
                shown = [published(buffer, each) for each in buffer.diagnostics]
                self._publish(uri, shown, version)
                # Graphs are cyclic. Left to pile up, old ones would stall some later check.
                gc.collect()

    def _publish(self, uri: str, diagnostics: list[types.Diagnostic], version: int | None) -> None:
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, diagnostics, version)
        )


def serve() -> None:
    """On standard input and output, until the client says to stop."""
    inbox = Inbox(sys.stdin.fileno())
    server = _with_features(Server(inbox))
    # The protocol's many classes never die, and would lengthen every collection.
    gc.freeze()
    # The server closes its output when it ends, so it gets a stream of its own.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        server.start_io(io.BufferedReader(inbox), output)


def _with_features(server: Server) -> Server:
    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    async def changed(params: Any) -> None:
        await server.changed(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    async def saved(params: types.DidSaveTextDocumentParams) -> None:
        await server.saved(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        server.closed(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(completion.TRIGGERS))
    async def complete(params: types.CompletionParams) -> list[types.CompletionItem] | None:
        return await server.complete(params)

    server.answer(types.TEXT_DOCUMENT_INLAY_HINT, lambda buffer, asked: hints(buffer, asked.range))
    server.answer(types.TEXT_DOCUMENT_HOVER, _at_cursor(hover))
    server.answer(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, lambda buffer, _: outline(buffer))
    server.answer(types.TEXT_DOCUMENT_DEFINITION, _at_cursor(definition))
    server.answer(
        types.TEXT_DOCUMENT_CODE_ACTION,
        lambda buffer, asked: quick_fixes(buffer, asked.range),
        types.CodeActionOptions([types.CodeActionKind.QuickFix]),
    )
    return server


def _at_cursor(respond: Callable[[Cursor], Any]) -> Callable[[Buffer, Any], Any]:
    """There is no answer between words."""

    def answer(buffer: Buffer, asked: Any) -> Any:
        cursor = cursor_at(buffer, buffer.text.offset(asked.position))
        return cursor and respond(cursor)

    return answer
