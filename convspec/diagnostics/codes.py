"""The long form of each diagnostic code."""

import re
from pathlib import Path

from convspec.diagnostics.diagnostic import error
from convspec.diagnostics.wording import did_you_mean, quoted


def explanations() -> dict[str, str]:
    """Each code's text. Its first paragraph is a one-line summary."""
    text = Path(__file__).with_name("codes.md").read_text("utf-8")
    _, *parts = re.split(r"(?m)^## (\S+)\n", text)
    return {code: body.strip() for code, body in zip(parts[::2], parts[1::2], strict=True)}


def explain(code: str) -> str:
    """What a code means, why it matters, and how to mend it."""
    known = explanations()
    key = code.lower().replace("_", "-")
    if key not in known:
        help = did_you_mean(key, known) or "`convspec explain` lists the codes"
        raise error("unknown-name", f"there is no code {quoted(code)}", help)
    return f"{key}: {known[key]}"


def listing() -> str:
    return "\n".join(f"{code:<22}{text.splitlines()[0]}" for code, text in explanations().items())
