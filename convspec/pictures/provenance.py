"""What a picture was made with, besides its spec."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from convspec.diagnostics import Span
from convspec.diagnostics.wording import shortened
from convspec.language.checkpoint import Checkpoint
from convspec.language.document import Document, Overrides

_LONGEST_VALUE = 80


class CommandFlag(NamedTuple):
    """As the command line spells it. `replaces` is the part of the spec that it overrides."""

    text: str
    replaces: Span | None = None


def override_flags(overrides: Overrides, document: Document | None) -> list[CommandFlag]:
    return [
        CommandFlag(f"{flag} {shortened(value, _LONGEST_VALUE)}", span)
        for flag, value, span in _overrides(overrides, document)
    ]


def override_texts(overrides: Overrides) -> list[str]:
    return [flag.text for flag in override_flags(overrides, None)]


def weights_flags(checkpoint: Checkpoint, random: bool, seed: int) -> list[CommandFlag]:
    """A report is made to be shared, so it names a file and not its folder."""
    if random:
        return [CommandFlag(f"--random-weights --seed {seed}")]
    origin = checkpoint.origin if isinstance(checkpoint.file, str | PathLike) else "(from Python)"
    name = origin if origin.startswith("hf://") else Path(origin).name
    flags = [CommandFlag(f"--weights {name}")]
    return [*flags, CommandFlag(f"--weights-key {checkpoint.key}")] if checkpoint.key else flags


def _overrides(
    overrides: Overrides, document: Document | None
) -> Iterator[tuple[str, str, Span | None]]:
    variables = {key.text: key.span for key, _ in document.named("vars")} if document else {}
    for name, value in overrides.vars.items():
        yield "--set", f"{name}={value}", variables.get(name)
    inputs = {name: each.span for name, each in document.inputs.items()} if document else {}
    for name, shape in overrides.inputs.items():
        text = shape if isinstance(shape, str | int) else "x".join(map(str, shape))
        span = inputs.get(name) or next(iter(inputs.values()), None)
        yield "--input", f"{name}={text}" if name else str(text), span
    if overrides.outputs:
        entry = document.entries.get("outputs") if document else None
        yield "--outputs", ",".join(overrides.outputs), entry.key.span if entry else None
