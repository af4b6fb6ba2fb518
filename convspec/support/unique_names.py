"""Names that differ from each other."""

from collections.abc import Iterable


class UniqueNames:
    """A name that is taken gets the separator and a number. After a digit there is always one."""

    def __init__(self, taken: Iterable[str] = (), separator: str = "") -> None:
        self._counts = dict.fromkeys(taken, 1)
        self._separator = separator

    def __contains__(self, name: object) -> bool:
        return name in self._counts

    def reserve(self, name: str) -> None:
        self._counts.setdefault(name, 1)

    def new(self, wanted: str) -> str:
        name, separator = wanted, self._separator or "_" * wanted[-1:].isdigit()
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}{separator}{self._counts[wanted]}"
        self._counts[name] = 1
        return name
