"""Progress bars, on standard error and only on a terminal."""

from collections.abc import Collection, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")


def progress_bar(items: Collection[_Item], what: str, unit: str, shown: bool) -> Iterable[_Item]:
    if not shown or not items:
        return items
    from tqdm import tqdm

    return tqdm(items, what, unit=unit, leave=False, disable=None)
