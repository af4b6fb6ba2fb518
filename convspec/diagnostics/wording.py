"""Small pieces of English that many messages share."""

from collections.abc import Iterable, Sequence

from convspec.diagnostics.diagnostic import Span, SpecError, error


def shape_text(shape: Iterable[object]) -> str:
    return "×".join(map(str, shape)) or "a scalar"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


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


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches
    from itertools import islice

    by_lower_case = {name.lower(): name for name in islice(known, 500)}
    matches = get_close_matches(word.lower()[:60], by_lower_case, n=1, cutoff=0.65)
    return f"did you mean {quoted(by_lower_case[matches[0]])}?" if matches else None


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


def past_limit(what: str, limit: int, span: Span | None = None) -> SpecError:
    """The refusal for input past one of the stated limits."""
    return error("limit-exceeded", f"{what} is past the limit of {limit:,}", span=span)
