"""Results go to standard output; diagnostics and notes go to standard error."""

import codecs
import io
import os
import sys
from collections.abc import Iterable
from typing import Any

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.render import printable, render

_PLAIN = {
    "×": "x",
    "…": "...",
    "→": "->",
    "−": "-",
    "∞": "inf",
    "·": "*",
    "≥": ">=",
    "≤": "<=",
    "ᵀ": "^T",
}


def set_up_streams() -> None:
    """On a terminal that lacks a character, spell it in ASCII."""

    def spell(problem: UnicodeError) -> tuple[str, int]:
        assert isinstance(problem, UnicodeEncodeError)
        missing = problem.object[problem.start : problem.end]
        return "".join(_PLAIN.get(each) or ascii(each)[1:-1] for each in missing), problem.end

    codecs.register_error("convspec", spell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="convspec")


def report(diagnostics: Iterable[Diagnostic]) -> None:
    colour = (
        sys.stderr.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )
    for diagnostic in diagnostics:
        print(render(diagnostic, colour), end="\n\n", file=sys.stderr)


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


def say(result: object) -> None:
    print("\n".join(map(printable, str(result).split("\n"))))


def say_json(data: Any) -> None:
    import json

    print(json.dumps(data))
