"""From text to a tree. Works on the safe loader's events, so no tag ever builds an object."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from convspec.diagnostics import Diagnostic, Source, Span, SpecError, error
from convspec.diagnostics.wording import past_limit, quoted
from convspec.language import yaml_mistakes
from convspec.language.tree import Mapping, Scalar, Sequence, Tree
from convspec.support import formats, limits

_WANTED = "a spec is a YAML file, and labels are text"


def read_text(path: Path, most: int = limits.FILE_BYTES) -> Source:
    """A spec, a labels file or a table, in UTF-8 or UTF-16, of at most `most` bytes."""
    start = Span(Source(str(path), ""), 1, 1, 1, 1)
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)
    except OSError as problem:
        raise error("unreadable-file", f"cannot read {path}: {problem.strerror}") from None
    if format := formats.format_of(data):
        raise error("unreadable-file", f"{path} is {format}", formats.help_for(format) or _WANTED)
    if len(data) > most:
        raise past_limit(f"the size of {path} in bytes", most, start)
    encoding = json.detect_encoding(data)
    try:
        return Source(str(path), data.decode(encoding))
    except UnicodeDecodeError as problem:
        source = Source(str(path), data.decode(encoding, "replace"))
        raise error(
            "unreadable-file",
            f"{path} is not UTF-8 or UTF-16 text: it has the byte "
            f"0x{problem.object[problem.start]:02X}",
            "it may be in a legacy encoding such as Windows-1252; save it as UTF-8",
            yaml_mistakes.span_of_first(source, "\ufffd"),
        ) from None


class _Dumper(yaml.CSafeDumper):
    """Quotes a parenthesis, since one that is left open is taken for a mistake."""


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "'" if "(" in text else ""
    ),
)


def plain_data(data: Any) -> Any:
    """A Python caller's tuples, arrays and paths as lists, numbers and text."""

    def plain(value: Any) -> Any:
        if hasattr(value, "keys"):
            return dict(value)
        if isinstance(value, type):
            return value.__name__
        return value.tolist() if hasattr(value, "tolist") else str(value)

    try:
        return json.loads(json.dumps(data, default=plain))
    except (ValueError, TypeError, RecursionError) as problem:
        raise error("bad-structure", f"this is not the data of a spec: {problem}") from None


def to_yaml(data: Any) -> str:
    """A mapping from a Python caller, as the text of a spec."""
    return yaml.dump(
        plain_data(data),
        Dumper=_Dumper,
        default_flow_style=None,
        sort_keys=False,
        allow_unicode=True,
    )


def parse(source: Source, problems: list[Diagnostic]) -> Tree:
    """Mistakes that leave the rest readable go to `problems`; the others are raised."""
    try:
        return _Composer(source, problems).document()
    except (yaml.YAMLError, UnicodeError) as problem:
        raise SpecError([yaml_mistakes.explain_syntax_error(source, problem)]) from None


class _Composer:
    def __init__(self, source: Source, problems: list[Diagnostic]) -> None:
        self.source = source
        self.problems = problems
        self.events: Iterator[Any] = yaml.parse(source.text, yaml.CSafeLoader)
        self.anchors: dict[str, tuple[Tree, int, int]] = {}
        self.values = 0
        self.deepest = 0

    def document(self) -> Tree:
        documents: list[Tree] = []
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                tree = self.compose(next(self.events), 0)
                if isinstance(tree, Scalar) and not tree.text:
                    continue
                if documents:
                    message = "a second YAML document starts here"
                    help = "a file holds one network: remove this `---`, or split the file"
                    raise error("yaml-syntax", message, help, self.span(event))
                documents.append(tree)
        if not documents:
            help = "a spec needs `input` and `layers`; `convspec new NAME` writes one to start from"
            raise error("bad-structure", "the file is empty", help, Span(self.source, 1, 1, 1, 1))
        return documents[0]

    def span(self, first: Any, last: Any = None) -> Span:
        start, end = first.start_mark, (last or first).end_mark
        return Span(self.source, start.line + 1, start.column + 1, end.line + 1, end.column + 1)

    def count(self, values: int, depth: int, event: Any) -> None:
        self.values += values
        self.deepest = max(self.deepest, depth)
        if self.values > limits.YAML_VALUES:
            what = "the number of values, with aliases expanded,"
            raise past_limit(what, limits.YAML_VALUES, self.span(event))
        if depth > limits.YAML_NESTING:
            raise yaml_mistakes.too_deep(self.span(event))

    def compose(self, event: Any, depth: int) -> Tree:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        values_before, deepest_before, self.deepest = self.values, self.deepest, depth
        self.count(1, depth, event)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            message = f"the YAML tag {quoted(event.tag)} has no meaning in a spec"
            raise error("yaml-syntax", message, "remove it", self.span(event))
        tree: Tree
        if isinstance(event, yaml.ScalarEvent):
            tree = Scalar(event.value, not event.style and not event.tag, self.span(event))
        else:
            tree = self.collection(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = (tree, self.values - values_before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return tree

    def alias(self, event: Any, depth: int) -> Tree:
        if event.anchor not in self.anchors:
            message = f"the alias {quoted('*' + event.anchor)} has no finished anchor before it"
            raise error("yaml-syntax", message, span=self.span(event))
        tree, values, height = self.anchors[event.anchor]
        self.count(values, depth + height, event)
        return tree

    def collection(self, start: Any, depth: int) -> Tree:
        children = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            children.append(self.compose(event, depth + 1))
        span = self.span(start, event)
        if start.flow_style:
            is_mapping = isinstance(start, yaml.MappingStartEvent)
            children = yaml_mistakes.rejoined(children, is_mapping, self.problems)
        if isinstance(start, yaml.SequenceStartEvent):
            return Sequence(children, span)
        return Mapping(self.entries(children), span)

    def entries(self, children: list[Tree]) -> list[tuple[Scalar, Tree]]:
        own: dict[str, tuple[Scalar, Tree]] = {}
        merged: dict[str, tuple[Scalar, Tree]] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Scalar):
                raise error("bad-structure", "a key must be a word", span=key.span)
            if key.plain and key.text == "<<":
                for part in value.items if isinstance(value, Sequence) else [value]:
                    if not isinstance(part, Mapping):
                        raise error("bad-structure", "`<<` merges mappings only", span=part.span)
                    for entry in part.entries:
                        merged.setdefault(entry[0].text, entry)
            elif key.text in own:
                self.problems.append(yaml_mistakes.duplicate_key(key, own[key.text][0]))
            else:
                own[key.text] = (key, value)
        return list((merged | own).values())
