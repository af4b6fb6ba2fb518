"""Finding and reading the specs that a spec includes, which may be a stranger's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from convspec.diagnostics import Diagnostic, Source, Span, SpecError, error
from convspec.diagnostics.wording import did_you_mean, past_limit, quoted
from convspec.language import yaml_reader, zoo
from convspec.language.tree import Mapping, Scalar, Tree
from convspec.support import file_kinds, limits

_ZOO = "zoo:"


class Includer:
    """Reads every file of one network, and holds them together to the limits of a single one."""

    def __init__(self, outermost: Tree) -> None:
        source = outermost.span.source
        self._chain = [Path(source.name)]
        self._sources: dict[Path, Source] = {}
        self._count = 0
        self._bytes = len(source.text.encode(errors="replace"))
        self._values = _count_values(outermost)

    @contextmanager
    def opened(self, written: Tree, problems: list[Diagnostic]) -> Iterator[Tree]:
        """The spec that `written` names. While it is open, including it again is a cycle."""
        try:
            path = _locate(written)
            self._refuse_cycle(path)
            if path not in self._sources:
                self._sources[path] = yaml_reader.read_text(path)
            tree = yaml_reader.parse(self._sources[path], problems)
        except SpecError as problem:
            raise problem.at(written.span) from None
        self._charge(tree, written.span)
        self._chain.append(path)
        try:
            yield tree
        finally:
            self._chain.pop()

    def _refuse_cycle(self, path: Path) -> None:
        for start, including in enumerate(self._chain):
            if os.path.realpath(including) == os.path.realpath(path):
                chain = " → ".join(each.name for each in (*self._chain[start:], path))
                help = "move the blocks that they share to a file of their own"
                raise error("bad-include", f"{path.name} includes itself: {chain}", help)

    def _charge(self, tree: Tree, span: Span) -> None:
        self._count += 1
        self._bytes += len(tree.span.source.text.encode())
        self._values += _count_values(tree)
        for what, amount, limit in [
            ("the number of includes", self._count, limits.INCLUDES),
            ("the size of all files in bytes", self._bytes, limits.FILE_BYTES),
            ("the number of values in all files", self._values, limits.YAML_VALUES),
        ]:
            if amount > limit:
                raise past_limit(what, limit, span)


def _locate(written: Tree) -> Path:
    if not isinstance(written, Scalar) or written.is_null or not written.text.isprintable():
        help = "as in `include: {resnet: resnet18.yaml}` or `include: {resnet: zoo:resnet18}`"
        raise error("bad-include", "an include is the name of a file", help)
    if written.text.startswith(_ZOO):
        return zoo.spec_named(written.text.removeprefix(_ZOO).strip())
    return _inside(Path(written.span.source.name).parent, written.text)


def _inside(folder: Path, written: str) -> Path:
    """Errors quote the file's lines, so a spec must not be able to pick just any file. Nothing is
    said of one outside the folder, not even whether it exists."""
    home, real = Path(os.path.realpath(folder)), Path(os.path.realpath(folder / written))
    if not real.is_relative_to(home):
        is_link = Path(os.path.abspath(home / written)).is_relative_to(home)
        where = "leads through a link out of" if is_link else "is outside"
        rule = "a spec includes only from its own folder and below: copy the file there"
        raise error("bad-include", f"{quoted(written)} {where} this spec's folder", rule)
    relative = real.relative_to(home)
    hidden = any(part.startswith(".") for part in relative.parts)
    if hidden or real.suffix.lower() not in file_kinds.SPEC.suffixes:
        message = f"{quoted(written)} is {'hidden' if hidden else 'not a .yaml file'}"
        raise error("bad-include", message, _in_the_zoo(written) or "include a visible .yaml file")
    if not os.path.isfile(real):
        beside = (each.name for each in home.glob("*.y*ml"))
        help = _in_the_zoo(written) or did_you_mean(written, beside)
        raise error("bad-include", f"there is no file {folder / relative}", help)
    return folder / relative


def _in_the_zoo(written: str) -> str | None:
    name = Path(written).stem
    return f"for the zoo's, write `{_ZOO}{name}`" if name in zoo.zoo() else None


def _count_values(tree: Tree) -> int:
    if isinstance(tree, Scalar):
        return 1
    if isinstance(tree, Mapping):
        return 1 + sum(1 + _count_values(value) for _, value in tree.entries)
    return 1 + sum(map(_count_values, tree.items))
