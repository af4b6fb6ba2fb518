"""Writing outputs whole or not at all, and never over an input or a file of another kind."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from convspec.diagnostics import error
from convspec.support.file_kinds import FileKind

PathLike: TypeAlias = str | os.PathLike[str]
_LARGE = 2**20


@contextmanager
def whole_or_nothing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete and on disk."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.partial")
    try:
        if path.exists() and not path.is_file():
            # A device or a pipe is written to, not replaced; a folder refuses.
            with path.open("wb") as file:
                yield file
            return
        try:
            with partial.open("xb") as file:
                if target.exists():
                    partial.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as problem:
        raise error("cannot-write", f"cannot write {path}: {problem.strerror or problem}") from None


def write_large(file: BinaryIO, parts: Iterable[bytes | memoryview]) -> None:
    """Sends each large part on its way to the disk at once, so that less is left to wait for."""
    for part in parts:
        file.write(part)
        if len(part) >= _LARGE and sys.platform == "linux" and file.seekable():
            os.posix_fadvise(file.fileno(), file.tell() - len(part), 0, os.POSIX_FADV_DONTNEED)


def write_text(path: Path, text: str) -> None:
    with whole_or_nothing(path) as file:
        file.write(text.encode())


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as problem:
        raise error("cannot-write", f"cannot make the folder {path}: {problem.strerror}") from None


def check_output(
    output: PathLike, kind: FileKind, inputs: Iterable[object] = (), replace: bool = True
) -> Path:
    """The output's path, checked before any work is done. An existing file is replaced only if it
    is of the same `kind` and none of the `inputs`, which may hold things that are not paths.
    Without `replace` it is kept even then, since it may have been edited by hand."""
    path = Path(output)
    if not os.path.isdir(path.parent):
        raise error("cannot-write", f"cannot write {path}: there is no folder {path.parent}")
    if os.path.isdir(path):
        raise error("cannot-write", f"cannot write {path}: it is a folder")
    if not os.path.exists(path):
        return path
    for each in inputs:
        if isinstance(each, str | os.PathLike) and os.path.exists(each) and path.samefile(each):
            raise error(
                "cannot-write", f"{path} is an input of this command", "choose another output"
            )
    if _is_of_another_kind(path, kind):
        help = "choose another output, or delete this file if you no longer want it"
        raise error("cannot-write", f"{path} exists, and is not {kind.name}", help)
    if not replace:
        raise error("cannot-write", f"{path} already exists", "pass `--force` to replace it")
    return path


def _is_of_another_kind(path: Path, kind: FileKind) -> bool:
    """A device, a pipe or an empty file has nothing to lose. A link stands for its target."""
    try:
        return path.is_file() and path.stat().st_size > 0 and not kind.includes(path.resolve())
    except OSError as problem:
        raise error("cannot-write", f"cannot replace {path}: {problem.strerror}") from None
