"""Tables of text."""

from collections.abc import Sequence


def table(
    headers: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int, markdown: bool = False
) -> str:
    """The first `text_columns` are aligned left, and the others right."""
    from tabulate import tabulate

    aligned = ["left"] * text_columns + ["right"] * (len(headers) - text_columns)
    style = "pipe" if markdown else "simple"
    return tabulate(rows, headers, style, disable_numparse=True, colalign=aligned if rows else None)
