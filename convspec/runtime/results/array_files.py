"""Results as .npy and .npz files. Rows wait in temporary files until their number is known."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from convspec.diagnostics import error
from convspec.diagnostics.wording import shape_text
from convspec.runtime.results.result import Note, Result
from convspec.support.arrays import Array


class _Spool:
    """One output's rows. Those that are passed over are blank, so that rows still match files."""

    def __init__(self, file: IO[bytes], first: Array) -> None:
        self._file = file
        self.has_nan = first.dtype.kind == "f"
        nothing = np.array(np.nan if self.has_nan else 0, first.dtype)
        self._blank = np.broadcast_to(nothing, first.shape)
        self._rows = 0

    def put(self, row: int, output: Array, name: str) -> None:
        if output.shape != self._blank.shape:
            message = (
                f"{name} gives {shape_text(output.shape)}, and the samples before it "
                f"{shape_text(self._blank.shape)}"
            )
            help = "one array needs one size: run each size apart, or write pictures to a folder"
            raise error("cannot-write", message, help)
        self._fill(row)
        # In parts, since a copy of a tiled output may be too large.
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        for part in np.nditer(output, flags, order="C", buffersize=2**20):
            self._file.write(np.asarray(part).tobytes())
        self._rows += 1

    def copy_to(self, target: IO[bytes], rows: int) -> None:
        self._fill(rows)
        header = {
            "descr": self._blank.dtype.str,
            "fortran_order": False,
            "shape": (rows, *self._blank.shape),
        }
        np.lib.format.write_array_header_1_0(target, header)
        self._file.seek(0)
        shutil.copyfileobj(self._file, target)

    def _fill(self, rows: int) -> None:
        self._file.writelines(self._blank.tobytes() for _ in range(self._rows, rows))
        self._rows = rows


def write_arrays(results: Iterable[Result], file: IO[bytes], path: Path, note: Note) -> None:
    with ExitStack() as stack:
        spools: dict[str, _Spool] = {}
        rows, has_gaps = 0, False
        for result in results:
            for name, output in result.outputs.items():
                if name not in spools:
                    spooled = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
                    spools[name] = _Spool(spooled, output)
                spools[name].put(rows, output, result.name)
            has_gaps = has_gaps or bool(result.problems)
            rows += 1
        if has_gaps:
            blanks = {"NaN" if each.has_nan else "zeros" for each in spools.values()}
            note(f"a file that could not be used has a row of {' or '.join(sorted(blanks))}")
        if path.suffix.lower() == ".npy":
            (spool,) = spools.values()
            spool.copy_to(file, rows)
            return
        with zipfile.ZipFile(file, "w") as archive:
            for name, spool in spools.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    spool.copy_to(entry, rows)
