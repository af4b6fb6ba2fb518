"""Answers as PNG and WAV files."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from convspec.diagnostics import error
from convspec.runtime.results.result import Result
from convspec.support import file_kinds
from convspec.support.files import check_output, make_folder, whole_or_nothing


def write_one(results: Iterable[Result], file: IO[bytes], suffix: str) -> None:
    for index, result in enumerate(results):
        if index:
            help = "give a folder, as in `-o answers/`"
            raise error("cannot-write", f"a {suffix} file holds one sample", help)
        for answer in result.answers.values():
            if answer.suffix != suffix:
                wanted = "a picture" if suffix == ".png" else "a sound"
                help = "write .wav" if suffix == ".png" else "if it is one, state `task: audio`"
                raise error("cannot-write", f"the answer is not {wanted}", help)
            answer.write(file)


def write_folder(results: Iterable[Result], folder: Path, inputs: list[Path], force: bool) -> None:
    """A file for each sample and output, laid out as the inputs are. Nobody named these files, so
    one that is there already is replaced only with `force`."""
    inputs_by_place = {os.path.realpath(each): each for each in inputs}
    stems, taken = _stems(inputs), set[str]()
    for result in results:
        stem = stems.get(os.path.abspath(str(result.given[0])), str(result.position))
        if result.index_in_file is not None:
            stem += f"[{result.index_in_file}]"
        drawable = {name: each for name, each in result.answers.items() if each.has_file}
        for output_name, answer in (drawable or result.answers).items():
            which = "." + re.sub(r"[/\\]", "_", output_name) if len(result.outputs) > 1 else ""
            path, encoded = folder / (_claimed(stem + which, taken) + answer.suffix), io.BytesIO()
            # First, so that an answer that is no picture leaves no empty folder.
            answer.write(encoded)
            make_folder(path.parent)
            same_input = inputs_by_place.get(os.path.realpath(path))
            check_output(path, file_kinds.RESULTS[answer.suffix], [same_input], replace=force)
            with whole_or_nothing(path) as file:
                file.write(encoded.getbuffer())


def _claimed(name: str, taken: set[str]) -> str:
    """With a number after it, if it is taken already on a disk that ignores case."""
    free, number = name, 1
    while free.lower() in taken:
        number += 1
        free = f"{name} ({number})"
    taken.add(free.lower())
    return free


def _stems(inputs: list[Path]) -> dict[str, str]:
    """Each input's path from their common folder. It keeps its suffix only to differ from another,
    also on a disk that ignores case."""
    paths = {os.path.abspath(each) for each in inputs}
    stems = {path: os.path.splitext(path)[0] for path in paths}
    while True:
        uses = Counter(stem.lower() for stem in stems.values())
        clashing = {
            path: path for path, stem in stems.items() if uses[stem.lower()] > 1 and stem != path
        }
        if not clashing:
            break
        stems |= clashing
    top = os.path.commonpath([os.path.dirname(path) for path in paths] or [os.curdir])
    return {path: os.path.relpath(stem, top) for path, stem in stems.items()}
