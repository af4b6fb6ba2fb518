"""The files that a spec names."""

import os
from pathlib import Path

from convspec.diagnostics import Span, error
from convspec.language.checkpoint import Checkpoint
from convspec.language.document import Document


class SpecFiles:
    """`folder` is where the spec's own paths start."""

    def __init__(self, document: Document, folder: Path) -> None:
        self._entries = document.entries
        self._folder = folder
        self.weights = Checkpoint(**vars(document.weights)) if document.weights else Checkpoint()
        if isinstance(file := self.weights.file, str) and not file.startswith("hf://"):
            self.weights = self.weights._replace(file=self._path(file))
        header = document.header
        outputs = [output for _, output in (header and header.outputs) or ()]
        written = [header and header.labels, *(output.labels for output in outputs)]
        self.label_files = [self._path(each) for each in written if isinstance(each, str)]

    def span(self, key: str | None = None) -> Span:
        """Where that file is named, or else where the layers start."""
        return self._entries[key].span if key in self._entries else self._entries["layers"].key.span

    def labels_named(self, written: str | tuple[str, ...]) -> Path | str | tuple[str, ...]:
        """A list, the file of that name, or else `imagenet`."""
        if not isinstance(written, str):
            return written
        path = self._path(written) or Path()
        if written == "imagenet" and not path.is_file():
            return written
        self._refuse_private_labels(path)
        return path

    def _refuse_private_labels(self, named: Path) -> None:
        """Labels go into the model, so a stranger's spec must not be able to pick just any file."""
        folder, path = self._folder.resolve(), Path(os.path.realpath(named))
        inside = path.is_relative_to(folder)
        visible = inside and not any(
            part.startswith(".") for part in path.relative_to(folder).parts
        )
        if not visible and path.suffix.lower() != ".txt":
            message = "a spec's labels must be a .txt file, or a visible file in the spec's folder"
            raise error(
                "bad-labels", message, "to use this file all the same, pass it with `--labels`"
            )

    def _path(self, written: str | None) -> Path | None:
        return self._folder / os.path.expanduser(written) if written else None
