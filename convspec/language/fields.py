"""The types of options: what each accepts, how it says no, and its JSON Schema."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, NamedTuple, TypeAlias, get_args

from pydantic_core import core_schema

from convspec.arithmetic.window import PaddingWord, PadMode, one_or_each
from convspec.diagnostics.diagnostic import WARNING_CODES, error
from convspec.diagnostics.wording import choices, did_you_mean, quoted
from convspec.language.tree import fold, read_word
from convspec.support import limits

Schema: TypeAlias = dict[str, Any]
EXPRESSION: Schema = {"type": "string", "pattern": r"\$"}
_TIMES = re.compile(r"(?<=[0-9])\s*[xX×]\s*")


class BadValueError(ValueError):
    """`message` continues a sentence that starts with the option's name."""

    def __init__(self, message: str, help: str | None = None, code: str = "bad-value") -> None:
        super().__init__(message)
        self.message = message
        self.help = help
        self.code = code
        #: The way from the option down to the value at fault, through lists and mappings.
        self.indices: list[int | str] = []
        #: The key at fault in that value, if it is a mapping.
        self.key: str | None = None

    def subject(self, option: str) -> str:
        """The innermost key that holds the value."""
        return [option, *(each for each in self.indices if isinstance(each, str))][-1]


class Reads:
    """Annotation: pydantic validates the field with `read`, and describes it with `schema`."""

    def __init__(
        self, read: Callable[[Any], Any], schema: Schema, as_written: bool = False
    ) -> None:
        self.read = read
        self.schema = schema
        self.as_written = as_written

    def __get_pydantic_core_schema__(self, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(self.read)

    def __get_pydantic_json_schema__(self, *_: Any) -> Schema:
        return self.schema_with_expressions

    @property
    def schema_with_expressions(self) -> Schema:
        return {"anyOf": [*self.schema.get("anyOf", [self.schema]), EXPRESSION]}


def refuse(wanted: str, value: Any, help: str | None = None) -> BadValueError:
    if value is None:
        return BadValueError(f"has no value; it takes {wanted}")
    found = "a mapping" if isinstance(value, dict) else quoted(value)
    if isinstance(value, str) and not help:
        if re.fullmatch(r"\(.*,.*\)", value):
            help = f"a list takes square brackets, not parentheses: {quoted(f'[{value[1:-1]}]')}"
        elif re.fullmatch(r"[0-9]+(, ?[0-9]+)+", value):
            help = f"write a number with no comma, and a list as `[{value}]` or with `x` between"
        elif re.fullmatch(r"[0-9]+(:[0-9]+)+", value):
            help = f"a colon does not separate numbers: write `[{value.replace(':', ', ')}]`"
        elif re.fullmatch(r"[0-9. ()]+([-+*/%]+[0-9. ()]+)+", value):
            help = "only a value with a `$` in it is an expression: write the result, or use a var"
    return BadValueError(f"must be {wanted}, not {found}", help)


def each(read: Callable[[Any], Any], values: Iterable[Any]) -> tuple[Any, ...]:
    """Read a list's items, and remember which one is at fault."""
    results = []
    for index, value in enumerate(values):
        try:
            results.append(read(value))
        except BadValueError as problem:
            problem.indices.insert(0, index)
            raise
    return tuple(results)


def number(value: Any, wanted: str = "a number") -> float:
    parsed = read_word(value.strip()) if isinstance(value, str) else value
    if isinstance(parsed, bool) or not isinstance(parsed, int | float):
        raise refuse(wanted, value)
    if not abs(parsed) <= 3.4e38:
        raise refuse("a number that float32 can hold", value)
    return parsed


def integer(value: Any, least: int = 1) -> int:
    wanted = f"a whole number, {least} or more"
    parsed = number(value, wanted)
    if parsed < least or parsed != math.floor(parsed):
        raise refuse(wanted, value)
    if parsed > limits.AXIS_SIZE:
        raise BadValueError(f"is past the limit of {limits.AXIS_SIZE:,}", code="limit-exceeded")
    return int(parsed)


def optional_count(value: Any, name: str, least: int = 1) -> int | None:
    """A Python caller's batch or the like."""
    try:
        return (
            None
            if value is None
            else integer(value.item() if hasattr(value, "item") else value, least)
        )
    except BadValueError as problem:
        raise error(problem.code, f"the {name} {problem.message}") from None


def natural(value: Any) -> int:
    return integer(value, 0)


def positive(value: Any) -> float:
    if (parsed := number(value)) <= 0:
        raise refuse("a number above 0", value)
    return float(parsed)


def _share(value: Any) -> float:
    if not 0 <= (parsed := number(value)) <= 1:
        raise refuse("a number from 0 to 1", value)
    return float(parsed)


def _flag(value: Any) -> bool:
    parsed = read_word(value) if isinstance(value, str) else value
    if parsed not in (True, False):
        raise refuse("true or false", value)
    return bool(parsed)


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise refuse(
            "text", value, "in a var or an arg, put quotes around a name such as `2.10` or `on`"
        )
    return str(value)


def name(value: Any) -> str:
    return _checked_name(text(value))


def _checked_name(value: str) -> str:
    if len(value) > limits.NAME_LENGTH:
        message = f"is past the limit of {limits.NAME_LENGTH} characters"
        raise BadValueError(message, code="limit-exceeded")
    if value in ("input", "previous", "*"):
        raise BadValueError(f"cannot be {quoted(value)}, which already has a meaning")
    if (
        not value
        or "." in value
        or (value.isascii() and value.isdigit())
        or not value.isprintable()
    ):
        help = "dots and plain numbers are kept for paths such as `features.3`"
        raise refuse("a printable word with no dot, and not all digits", value, help)
    return value


def as_list(value: Any) -> list[Any]:
    """A list as it is, `3x3` as its parts, and anything else as a list of one."""
    if isinstance(value, list):
        return value
    return _TIMES.split(value) if isinstance(value, str) else [value]


def several(read: Callable[[Any], Any], split: bool = True) -> Callable[[Any], tuple[Any, ...]]:
    def read_all(value: Any) -> tuple[Any, ...]:
        if value == []:
            raise BadValueError("is an empty list")
        return each(read, as_list(value) if split or isinstance(value, list) else [value])

    return read_all


def word(value: Any, words: Iterable[str], foreign: dict[str, str] | None = None) -> str:
    by_folded = {fold(each): each for each in words}
    key = fold(value) if isinstance(value, str) else ""
    if key in by_folded:
        return by_folded[key]
    help = f"write `{foreign[key]}`" if foreign and key in foreign else None
    raise refuse(choices(by_folded.values()), value, help or did_you_mean(key, by_folded.values()))


def one_of(words: Any, foreign: dict[str, str] | None = None) -> Reads:
    """A field that takes one word of a `Literal`. `foreign` holds other frameworks' words."""
    return Reads(lambda value: word(value, get_args(words), foreign), {"enum": [*get_args(words)]})


def one_or_list(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "array", "items": {"anyOf": [schema, EXPRESSION]}}]}


class Amounts(NamedTuple):
    """Numeric padding: a (before, after) pair for each axis, or one for all."""

    pairs: tuple[tuple[int, int], ...]

    def written(self) -> Any:
        """As a spec would have it."""
        if any(before != after for before, after in self.pairs):
            return [list(pair) for pair in self.pairs]
        return one_or_each(before for before, _ in self.pairs)


def _pair(value: Any) -> tuple[int, int]:
    if not isinstance(value, list):
        return natural(value), natural(value)
    if len(value) != 2:
        raise refuse("a number or a `[before, after]` pair for each axis", value)
    before, after = each(natural, value)
    return before, after


def _amounts(value: Any) -> Amounts:
    return Amounts(several(_pair)(value))


def _padding(value: Any) -> Amounts | str:
    if isinstance(value, str) and value[:1].isalpha():
        return word(value, get_args(PaddingWord), {"none": "valid"})
    return _amounts(value)


def _codes(value: Any) -> tuple[str, ...]:
    return (
        () if value == [] else several(lambda code: word(code, WARNING_CODES), split=False)(value)
    )


INTEGER: Schema = {"type": "integer", "minimum": 1}
NATURAL: Schema = {"type": "integer", "minimum": 0}
NUMBER: Schema = {"type": "number"}
TEXT: Schema = {"type": ["string", "number", "boolean"]}
#: The path of a layer. Its format tells the language server to offer the names in sight.
LAYER: Schema = TEXT | {"format": "layer"}
_TIMES_TEXT: Schema = {"type": "string", "pattern": "^[0-9]+([x×][0-9]+)*$"}
_PER_AXIS: Schema = {"anyOf": [*one_or_list(INTEGER)["anyOf"], _TIMES_TEXT]}
_AMOUNTS: Schema = one_or_list(one_or_list(NATURAL))

_FOREIGN_PAD_MODES = {"constant": "zeros", "zero": "zeros", "edge": "replicate", "wrap": "circular"}

COUNT = Reads(integer, INTEGER)
INDEX = Reads(natural, NATURAL)
REAL = Reads(lambda value: float(number(value)), NUMBER)
POSITIVE = Reads(positive, NUMBER | {"exclusiveMinimum": 0})
SHARE = Reads(_share, NUMBER | {"minimum": 0, "maximum": 1})
FLAG = Reads(_flag, {"type": "boolean"})
COUNTS = Reads(several(integer), _PER_AXIS)
INDICES = Reads(several(natural), one_or_list(NATURAL))
REALS = Reads(several(lambda value: float(number(value))), one_or_list(NUMBER))
POSITIVES = Reads(several(positive), one_or_list(NUMBER))
NAME = Reads(name, TEXT, as_written=True)
PATH = Reads(text, LAYER, as_written=True)
PATHS = Reads(several(text, split=False), one_or_list(LAYER), as_written=True)
CODES = Reads(_codes, one_or_list({"enum": [*WARNING_CODES]}))
AMOUNTS = Reads(_amounts, _AMOUNTS)
PADDING = Reads(_padding, {"anyOf": [{"enum": [*get_args(PaddingWord)]}, *_AMOUNTS["anyOf"]]})
PAD_MODE = one_of(PadMode, _FOREIGN_PAD_MODES)

Count: TypeAlias = Annotated[int, COUNT]
Real: TypeAlias = Annotated[float, REAL]
Positive: TypeAlias = Annotated[float, POSITIVE]
Flag: TypeAlias = Annotated[bool, FLAG]
Counts: TypeAlias = Annotated[tuple[int, ...], COUNTS]
Padding: TypeAlias = Annotated[Amounts | PaddingWord, PADDING]
NO_PADDING = Amounts(((0, 0),))
