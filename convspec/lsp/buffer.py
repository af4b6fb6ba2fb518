"""One version of an open file, and what checking finds in it. Each part is worked out on demand."""

from functools import cached_property
from pathlib import Path

from lsprotocol.types import Location
from pygls.workspace import PositionCodec

from convspec.analysis import checker
from convspec.analysis.checker import Checked
from convspec.analysis.summary import Row, Summary
from convspec.diagnostics import Diagnostic, Source, Span, SpecError
from convspec.diagnostics.wording import past_limit
from convspec.graph import Scope
from convspec.language.document import Overrides
from convspec.language.expansion.items import Item
from convspec.language.tree import Tree
from convspec.lsp.positions import BYTE_ORDER_MARK, TextMap
from convspec.lsp.recovery import readable_tree
from convspec.support import limits


class Buffer:
    def __init__(self, uri: str, path: str, string: str, codec: PositionCodec) -> None:
        self.uri = uri
        self.text = TextMap(string, codec)
        self.source = Source(path, string.removeprefix(BYTE_ORDER_MARK))
        self.too_large = len(string.encode(errors="replace")) > limits.FILE_BYTES

    def with_text(self, string: str) -> "Buffer":
        return Buffer(self.uri, self.source.name, string, self.text.codec)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Those of `convspec check`. A file of blocks for others to include is no network, so
        it is not asked for an input and layers."""
        outcome = self._as_written
        if isinstance(outcome, Checked):
            keys = outcome.document.entries.keys()
            if "blocks" in keys and not keys & {"input", "inputs", "layers"}:
                return [each for each in outcome.diagnostics if each.span != outcome.document.start]
        return outcome.diagnostics

    @cached_property
    def tree(self) -> Tree | None:
        """Without any half-typed layer."""
        return None if self.too_large else readable_tree(self.source)

    @cached_property
    def checked(self) -> Checked | None:
        """The network of `tree`."""
        if self.tree is None:
            return None
        source = self.tree.span.source
        outcome = self._as_written if source is self.source else _check(source)
        return outcome if isinstance(outcome, Checked) else None

    @cached_property
    def items(self) -> dict[Span, Item]:
        """The layers that are written in this file, by the span of their kind."""
        written = self.checked.written.items if self.checked else []
        return {item.key.span: item for item in written if self.holds(item.key.span)}

    @cached_property
    def rows(self) -> dict[Scope, Row]:
        """The row that `convspec summary` has for each layer."""
        rows, waiting = {}, [Summary(self.checked.graph).root] if self.checked else []
        while waiting:
            row = waiting.pop()
            rows[row.scope] = row
            waiting += row.children
        return rows

    def holds(self, span: Span) -> bool:
        """Whether the span is in this file, and not in one that it includes."""
        return span.source.name == self.source.name

    def location(self, span: Span) -> Location:
        if self.holds(span):
            return Location(self.uri, self.text.range(span))
        included = TextMap(span.source.text, self.text.codec)
        return Location(Path(span.source.name).absolute().as_uri(), included.range(span))

    @cached_property
    def _as_written(self) -> Checked | SpecError:
        if self.too_large:
            return past_limit(f"the size of {self.source.name} in bytes", limits.FILE_BYTES)
        return _check(self.source)


def _check(source: Source) -> Checked | SpecError:
    try:
        return checker.check(source, Overrides())
    except SpecError as problem:
        return problem
