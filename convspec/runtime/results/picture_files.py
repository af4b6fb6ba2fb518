"""Results as PNG files."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from convspec.diagnostics import error
from convspec.runtime.images import to_image
from convspec.runtime.results.result import Note, Result
from convspec.support import file_kinds
from convspec.support.arrays import Array
from convspec.support.files import check_output, make_folder, whole_or_nothing


def write_one_picture(results: Iterable[Result], file: IO[bytes], note: Note) -> None:
    for index, result in enumerate(results):
        if index:
            help = "give a folder, as in `-o pictures/`"
            raise error("cannot-write", "a .png file holds one sample", help)
        for output in result.outputs.values():
            _save(output, file, note)


def write_pictures(
    results: Iterable[Result], folder: Path, inputs: list[Path], force: bool, note: Note
) -> None:
    """A PNG for each sample and output, laid out as the inputs are. Nobody named these files, so
    one that is there already is replaced only with `force`."""
    inputs_by_place = {os.path.realpath(each): each for each in inputs}
    top = os.path.commonpath([os.path.dirname(os.path.abspath(each)) for each in inputs])
    stems = Counter(os.path.splitext(os.path.abspath(each))[0].lower() for each in inputs)
    for result in results:
        source = os.path.abspath(result.files[0])
        index = "" if result.index_in_file is None else f"[{result.index_in_file}]"
        stem = os.path.splitext(source)[0]
        place = os.path.relpath(source if stems[stem.lower()] > 1 else stem, top) + index
        for output_name, output in result.outputs.items():
            which = "." + re.sub(r"[/\\]", "_", output_name) if len(result.outputs) > 1 else ""
            path = folder / f"{place}{which}.png"
            make_folder(path.parent)
            same_input = inputs_by_place.get(os.path.realpath(path))
            check_output(path, file_kinds.PNG, [same_input], replace=force)
            with whole_or_nothing(path) as file:
                _save(output, file, note)


def _save(output: Array, file: IO[bytes], note: Note) -> None:
    image, mapping = to_image(output)
    image.save(file, "PNG")
    if mapping:
        note(mapping)
