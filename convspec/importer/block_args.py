"""The args of a block: the options that differ between its calls."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from convspec.importer.outline import DraftEntry

#: The options that count channels, or may. Those that grow in step are multiples of one arg.
_WIDTHS = ("channels", "features", "shape")
_LARGEST_TERM = 16


@dataclass(frozen=True)
class Multiple:
    """An arg's value, times a factor."""

    arg: str
    factor: Fraction

    def __str__(self) -> str:
        times = f" * {self.factor.numerator}" if self.factor.numerator != 1 else ""
        over = f" // {self.factor.denominator}" if self.factor.denominator != 1 else ""
        return f"${self.arg}{times}{over}"


class ArgUse(NamedTuple):
    """An option, or with `place` one number in its list, that is `factor` times an arg."""

    entry: DraftEntry
    key: str
    place: int | None = None
    factor: Fraction = Fraction(1)

    def refer_to(self, arg: str) -> None:
        value: Any = Multiple(arg, self.factor)
        if self.place is not None:
            written = self.entry.options[self.key]
            value = [*written[: self.place], value, *written[self.place + 1 :]]
        self.entry.options[self.key] = value


class BlockArg(NamedTuple):
    """`values` has one for each call of the block."""

    key: str
    values: list[Any]
    uses: list[ArgUse]


def args_of(copies: list[DraftEntry]) -> list[BlockArg]:
    """Options that always differ alike are one arg."""
    found: list[BlockArg] = []
    for use, values in _differences(copies):
        key = "channels" if use.key in _WIDTHS else use.key
        for index, other in enumerate(found):
            ratio = _ratio(values, other.values) if key == "channels" else None
            ratio = Fraction(1) if values == other.values else ratio
            if other.key != key or not ratio:
                continue
            if ratio < 1:
                # The arg is the narrowest of them, so that the others are whole multiples.
                uses = [each._replace(factor=each.factor / ratio) for each in other.uses]
                found[index] = BlockArg(key, values, [use, *uses])
            else:
                other.uses.append(use._replace(factor=ratio))
            break
        else:
            found.append(BlockArg(key, values, [use]))
    return found


def _differences(copies: list[DraftEntry]) -> Iterator[tuple[ArgUse, list[Any]]]:
    """A value that reads an outer block's arg must be passed in too."""
    for first, *others in zip(*([*each.walk()][1:] for each in copies), strict=True):
        for key, value in first.options.items():
            values = [value, *(other.options[key] for other in others)]
            columns = [(ArgUse(first, key), values)]
            if key in _WIDTHS and all(isinstance(x, list) and len(x) == len(value) for x in values):
                by_index = enumerate(zip(*values, strict=True))
                columns = [(ArgUse(first, key, index), [*each]) for index, each in by_index]
            for use, column in columns:
                if isinstance(column[0], Multiple) or any(x != column[0] for x in column):
                    yield use, column


def _ratio(values: list[Any], others: list[Any]) -> Fraction | None:
    """The simple ratio that the two have at every call, if any."""
    ratios = set()
    for one, other in zip(values, others, strict=True):
        if isinstance(one, Multiple) and isinstance(other, Multiple) and one.arg == other.arg:
            ratios.add(one.factor / other.factor)
        elif isinstance(one, int) and isinstance(other, int) and min(one, other) > 0:
            ratios.add(Fraction(one, other))
        else:
            return None
    ratio = ratios.pop()
    return None if ratios or max(ratio.numerator, ratio.denominator) > _LARGEST_TERM else ratio
