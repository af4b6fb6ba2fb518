"""What a run gives for one sample."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from convspec.diagnostics import Diagnostic
from convspec.support.arrays import Array

Note = Callable[[str], None]


class Result(NamedTuple):
    """The outputs by name, or the problems of files that could not be used. There is one file, or
    one for each input. `index_in_file` is None unless they hold several samples."""

    files: tuple[Path, ...]
    index_in_file: int | None = None
    outputs: Mapping[str, Array] = {}
    problems: tuple[Diagnostic, ...] = ()

    @property
    def name(self) -> str:
        index = "" if self.index_in_file is None else f"[{self.index_in_file}]"
        return " + ".join(map(str, self.files)) + index
