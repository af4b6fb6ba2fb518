"""Options whose value is itself a mapping of options. They are read from plain data, so a spec,
a flag and a model's metadata all go through the same rules."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from convspec.diagnostics import error
from convspec.diagnostics.wording import choices, did_you_mean, quoted
from convspec.language import fields
from convspec.language.fields import BadValueError, Schema
from convspec.language.options import OptionsModel
from convspec.language.tree import fold

_Model = TypeVar("_Model", bound=OptionsModel)
_Value = TypeVar("_Value")


def read_mapping(model: type[_Model], value: Any) -> _Model:
    readers = model.readers()
    if not isinstance(value, dict):
        raise fields.refuse(f"a mapping with keys such as {choices(readers, most=3)}", value)
    by_folded, values = {fold(key): key for key in readers}, {}
    for written, item in value.items():
        key = by_folded.get(fold(written))
        if key is None:
            help = did_you_mean(written, readers) or f"its keys are {choices(readers, 'and')}"
            problem = BadValueError(f"has no key {quoted(written)}", help, "unknown-key")
            problem.key = written
            raise problem
        with under(written):
            values[key] = readers[key].read(item)
    for name, field in model.model_fields.items():
        if field.is_required() and (key := field.alias or name) not in values:
            raise BadValueError(f"needs `{key}`", f"add `{key}: …`", "missing-option")
    # Each value is read already, and building a validator would slow every `check`.
    return model.model_construct(**values)


@contextmanager
def under(key: str) -> Iterator[None]:
    """Records that a refused value stands under this key of a mapping."""
    try:
        yield
    except BadValueError as problem:
        problem.indices.insert(0, key)
        raise


def read_argument(read: Callable[[Any], _Value], value: Any, name: str) -> _Value:
    """A flag or a keyword, which has no place in a file."""
    try:
        return read(value)
    except BadValueError as problem:
        message = f"{quoted(problem.subject(name))} {problem.message}"
        raise error(problem.code, message, problem.help) from None


def mapping_schema(model: type[OptionsModel]) -> Schema:
    properties = {}
    pairs = zip(model.readers().items(), model.model_fields.values(), strict=True)
    for (key, reader), field in pairs:
        properties[key] = {"description": field.description, **reader.schema_with_expressions}
        if (default := written_default(field)) is not None:
            properties[key]["default"] = default
    return {"type": "object", "properties": properties, "additionalProperties": False}


def written_default(field: FieldInfo) -> Any:
    """As a spec would have it, or None if the option has none."""
    value = None if field.is_required() else field.default
    if isinstance(value, fields.Amounts):
        return value.written()
    if isinstance(value, tuple):
        return value[0] if len(value) == 1 else list(value) or None
    return value


def stated_keys(options: OptionsModel) -> dict[str, Any]:
    """The keys that were given, as plain data."""
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in vars(options).items()
        if key in options.model_fields_set
    }
