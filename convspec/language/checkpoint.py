"""A weights file with how to read it: as a value, and as the `weights` of a spec."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias

from pydantic import Field

from convspec.diagnostics import error
from convspec.diagnostics.wording import choices, quoted
from convspec.language import fields
from convspec.language.fields import BadValueError, Reads
from convspec.language.options import OptionsModel
from convspec.support import limits
from convspec.support.files import PathLike


class Checkpoint(NamedTuple):
    """Weights, and how to read them. It goes wherever `weights` does.

    `file` is a path, an `hf://` address or a mapping; without one, the spec's is meant. `key` picks
    one of several sets of weights. `prefix` is a start that the file's names have and the spec's
    lack, or the other way about. `ignore` holds globs of tensors to leave out. `rename` maps
    regular expressions to their replacements, and is applied in order, after `prefix`.
    """

    file: PathLike | Mapping[str, Any] | None = None
    key: str | None = None
    prefix: str | None = None
    ignore: str | Sequence[str] = ()
    rename: Mapping[str, str] = {}

    @property
    def origin(self) -> str:
        """What messages call it."""
        is_path = isinstance(self.file, str | os.PathLike)
        return str(self.file) if is_path else "the mapping of weights"

    @property
    def is_on_hub(self) -> bool:
        return isinstance(self.file, str) and self.file.startswith("hf://")

    def over(self, specs: "Checkpoint") -> "Checkpoint":
        """This, with the spec's filling what it leaves out. The options of a spec that names a
        file describe that file, so they do not apply to another."""
        if self.file is not None and specs.file is not None and not self._is_file_of(specs):
            return self
        return Checkpoint(
            specs.file if self.file is None else self.file,
            specs.key if self.key is None else self.key,
            specs.prefix if self.prefix is None else self.prefix,
            self.ignore or specs.ignore,
            self.rename or specs.rename,
        )

    def _is_file_of(self, other: "Checkpoint") -> bool:
        return os.path.realpath(self.origin) == os.path.realpath(other.origin)


WeightsSource: TypeAlias = PathLike | Mapping[str, Any] | Checkpoint


def as_checkpoint(source: Any) -> Checkpoint:
    """Whatever a caller gave as `weights`, which may also be written as in a spec."""
    if isinstance(source, Mapping) and isinstance(source.get("file"), str | os.PathLike):
        if source.keys() <= set(Checkpoint._fields):
            return Checkpoint(**source)
        raise error(
            "unknown-key", f"the keys of `weights` are {choices(Checkpoint._fields, 'and')}"
        )
    return source if isinstance(source, Checkpoint) else Checkpoint(source)


def read_globs(globs: Any) -> tuple[str, ...]:
    is_many = isinstance(globs, Iterable) and not isinstance(globs, str)
    return fields.each(fields.text, globs if is_many else [globs])


def read_renames(rules: Any) -> dict[str, str]:
    if not isinstance(rules, Mapping):
        raise fields.refuse("a mapping from patterns to their replacements", rules)
    if len(rules) > limits.RENAMES:
        raise BadValueError(f"is past the limit of {limits.RENAMES:,} rules", code="limit-exceeded")
    checked = {str(old): "" if new is None else fields.text(new) for old, new in rules.items()}
    for old, new in checked.items():
        _check_rule(old, new)
    return checked


def _check_rule(old: str, new: str) -> None:
    if max(len(old), len(new)) > limits.NAME_LENGTH:
        message = f"has a rule past the limit of {limits.NAME_LENGTH} characters"
        raise BadValueError(message, code="limit-exceeded")
    help = r"write a regular expression and its replacement, as in `'^stem\.(.+)': 'features.\1'`"
    if "{" in old:
        # Nested counts can take any amount of memory to compile.
        raise BadValueError(f"cannot count repeats, as {quoted(old)} does", "use `+`, `*` or `?`")
    if "*" in new:
        raise BadValueError(f"takes no globs, so {quoted(new)} would keep its `*`", help)
    try:
        re.compile(old).sub(new, "", 1)
    except (re.error, IndexError) as problem:
        raise BadValueError(
            f"has a mistake in {quoted(f'{old}: {new}')}: {problem}", help
        ) from None


_TEXT = Reads(fields.text, {"type": "string"})
_GLOBS = Reads(fields.several(fields.text, split=False), fields.one_or_list({"type": "string"}))


class CheckpointOptions(OptionsModel):
    """A weights file, and how to read it."""

    verbatim = Checkpoint._fields

    file: Annotated[str | None, _TEXT] = Field(
        None, description="A weights file, relative to the spec, or `hf://OWNER/REPO`."
    )
    key: Annotated[str | None, _TEXT] = Field(
        None, description="Which set of weights to take, if the file has several."
    )
    prefix: Annotated[str | None, _TEXT] = Field(
        None, description="Take the tensors under this prefix, or load the file into this layer."
    )
    ignore: Annotated[tuple[str, ...], _GLOBS] = Field(
        (), description="Globs of the file's tensors to leave out."
    )
    rename: Annotated[dict[str, str], Reads(read_renames, {"type": "object"})] = Field(
        {}, description="Regular expressions and their replacements, applied in order."
    )
