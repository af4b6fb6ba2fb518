"""The zoo's specs, and starting a new spec from one of them."""

import json
import os
import re
from pathlib import Path

from convspec.diagnostics import error
from convspec.diagnostics.wording import choices, did_you_mean, quoted
from convspec.language.schema import SCHEMA_FILE, schema_text
from convspec.support import file_kinds
from convspec.support.files import PathLike, check_output, write_text

_PACKAGE = Path(__file__).parent.parent


def zoo() -> dict[str, Path]:
    """A wheel carries the examples inside the package; a checkout has them beside it."""
    folder = (
        _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent / "examples"
    )
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def spec_named(name: str) -> Path:
    examples = zoo()
    if name not in examples:
        help = did_you_mean(name, examples) or f"it has {choices(examples, 'and', most=40)}"
        raise error("unknown-name", f"the zoo has no network {quoted(name)}", help)
    return examples[name]


def new(name: PathLike, *, like: str = "cifar10", force: bool = False) -> Path:
    """Write NAME.yaml, and beside it the JSON Schema that its first line points editors to."""
    example = spec_named(like)
    text = os.fspath(name)
    named = text if text.lower().endswith(file_kinds.SPEC.suffixes) else f"{text}.yaml"
    path = check_output(named, file_kinds.SPEC, replace=force)
    plain = re.fullmatch(r"\w[\w-]*", path.stem) and path.stem.lower() != "null"
    spec = example.read_text("utf-8")
    # The example's own files and figures would not hold for the network that it becomes.
    spec = re.sub(
        r"(?m)^(# yaml-language-server|weights|labels(?!: imagenet$)|expect):.*\n", "", spec
    )
    spec = re.sub(
        r"(?m)^name:.*$", lambda _: f"name: {path.stem if plain else json.dumps(path.stem)}", spec
    )
    write_text(check_output(path.with_name(SCHEMA_FILE), file_kinds.SCHEMA), schema_text())
    write_text(path, f"# yaml-language-server: $schema={SCHEMA_FILE}\n{spec}")
    return path
