"""Small pieces of English that many messages share."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from convspec.diagnostics.diagnostic import Span, SpecError, error
from convspec.diagnostics.render import printable


def shape_text(shape: Iterable[object]) -> str:
    return "×".join(map(str, shape)) or "a scalar"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def cell_noun(rank: int, axis: int) -> str:
    return ("step", "row column", "slice row column")[rank - 1].split()[axis]


def per_axis_text(values: Iterable[object]) -> str:
    """One value if all are alike, and otherwise as a shape."""
    texts = [str(value) for value in values]
    return "×".join(texts[:1] if len(set(texts)) == 1 else texts)


def shortened(text: str, most: int) -> str:
    """The end is kept, since that is where paths differ."""
    text = printable(text)
    return text if len(text) <= most else "…" + text[1 - most :]


def listing(items: Iterable[object], conjunction: str = "and", most: int = 12) -> str:
    texts = [str(item) for item in items]
    if len(texts) > most:
        texts[most:] = [f"{len(texts) - most:,} more"]
    if len(texts) < 2:
        return "".join(texts)
    return f"{', '.join(texts[:-1])} {conjunction} {texts[-1]}"


def quoted(value: object, longest: int = 60) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return f"`{text if len(text) <= longest else text[: longest - 1] + '…'}`"


def choices(names: Iterable[str], conjunction: str = "or", most: int = 20) -> str:
    return listing(map(quoted, names), conjunction, most)


def nearest(word: str, known: Iterable[str], likeness: float = 0.65) -> str | None:
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in islice(known, 500)}
    matches = get_close_matches(word.lower()[:60], by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    match = nearest(word, known)
    return match and f"did you mean {quoted(match)}?"


def scaled(number: float, units: Sequence[str], base: int) -> str:
    for unit in units:
        if abs(number) < 999.5 or unit == units[-1]:
            break
        number /= base
    return f"{number:.3g}{unit}"


def short_count(number: float) -> str:
    return scaled(number, ["", "k", "M", "G", "T", "P", "E"], 1000)


def byte_size(number: float) -> str:
    return scaled(number, [" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"], 1024)


def written_files(paths: Iterable[Path]) -> list[str]:
    return [f"wrote {path} ({byte_size(path.stat().st_size)})" for path in paths]


def past_limit(what: str, limit: int, span: Span | None = None) -> SpecError:
    """The refusal for input past one of the stated limits."""
    return error("limit-exceeded", f"{what} is past the limit of {limit:,}", span=span)
