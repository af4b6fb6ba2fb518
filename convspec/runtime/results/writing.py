"""Writing a run to the file or folder that was asked for."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices
from convspec.runtime.results.answer_files import write_folder, write_one
from convspec.runtime.results.array_files import write_arrays
from convspec.runtime.results.result import Result
from convspec.runtime.results.text import write_csv, write_json
from convspec.support import file_kinds
from convspec.support.files import PathLike, check_output, whole_or_nothing

if TYPE_CHECKING:
    from convspec.runtime.batches import Wanted
    from convspec.runtime.running import Job


def write(job: "Job", output: PathLike, force: bool = False) -> None:
    """To a file, by its suffix, or as pictures or sounds into a folder."""
    path, tasks = Path(output), job.signature.outputs
    suffix = path.suffix.lower()
    files = [each for given in job.given for each in given if isinstance(each, Path)]
    if os.path.isdir(path) or os.fspath(output).endswith(("/", os.sep)):
        write_folder(_unless_all_fail(job, "answers"), path, files, force)
        return
    if suffix not in file_kinds.RESULTS:
        help = f"end it in {choices(file_kinds.RESULTS)}, or in `/` for a folder of pictures"
        raise error("cannot-write", f"cannot tell what to write to {path}", help)
    if suffix in (".npy", ".png", ".wav") and len(tasks) > 1:
        message = f"a {suffix} file holds one output, and there are {choices(tasks, 'and')}"
        other = "a .npz file" if suffix == ".npy" else "a folder"
        raise error("cannot-write", message, f"write {other}, or choose one with `--outputs`")
    check_output(path, file_kinds.RESULTS[suffix], [*files, *job.session.sources])
    job.top = job.top or (1 if suffix == ".csv" else None)
    with whole_or_nothing(path) as file:
        if suffix in (".npy", ".npz"):
            write_arrays(_unless_all_fail(job, "outputs"), file, path, job.note)
        elif suffix in (".png", ".wav"):
            write_one(_unless_all_fail(job, "answers"), file, suffix)
        else:
            text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
            if suffix == ".csv":
                write_csv(_unless_all_fail(job, "answers"), text, tasks)
            else:
                write_json(_unless_all_fail(job, "told and outputs"), text, tasks)
            text.detach()


def _unless_all_fail(job: "Job", wanted: "Wanted") -> Iterator[Result]:
    """Raises at the end if nothing ran, so that no empty file is written."""
    ran = False
    for result in job.results(wanted):
        ran = ran or bool(result.outputs)
        yield result
    if not ran:
        raise SpecError(job.problems)
