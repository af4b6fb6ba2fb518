"""Validating a YAML mapping with a pydantic model, with errors in our words and at our spans."""

from collections.abc import Iterable
from collections.abc import Mapping as Variables
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import SchemaValidator, core_schema

from convspec.diagnostics import Diagnostic, Span, SpecError, error
from convspec.diagnostics.wording import choices, did_you_mean, nearest, quoted
from convspec.language import yaml_mistakes
from convspec.language.expressions import Evaluator, UnknownError
from convspec.language.fields import BadValueError, Reads
from convspec.language.foreign import foreign_option, foreign_option_help
from convspec.language.tree import Mapping, Scalar, Sequence, Tree, as_text, fold
from convspec.language.values import evaluate

_SURE = 0.75


class Entry(NamedTuple):
    """An option as written. A main value has no key of its own, so its kind stands in."""

    key: Scalar
    value: Tree

    @property
    def span(self) -> Span:
        empty = isinstance(self.value, Scalar) and not self.value.text
        return self.key.span if empty else self.value.span


Entries = dict[str, Entry]


class OptionsModel(BaseModel):
    """A mapping in a spec. Validators are built on first use, which keeps start-up short."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    #: Options whose `$` is an ordinary character.
    verbatim: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @cache
    def readers(cls) -> dict[str, Reads]:
        """Each option's key in a spec, and its type."""
        return {
            field.alias or name: next(each for each in field.metadata if isinstance(each, Reads))
            for name, field in cls.model_fields.items()
        }

    @classmethod
    @cache
    def validator(cls) -> SchemaValidator:
        """What `model_validate` would build, less the search for plugins that comes with it, which
        slows every `check`."""
        schemas = {}
        for name, field in cls.model_fields.items():
            key = field.alias or name
            schema: Any = core_schema.no_info_plain_validator_function(cls.readers()[key].read)
            if not field.is_required():
                schema = core_schema.with_default_schema(schema, default=field.default)
            schemas[name] = core_schema.model_field(schema, validation_alias=key)
        fields = core_schema.model_fields_schema(schemas, extra_behavior="forbid")
        return SchemaValidator(core_schema.model_schema(cls, fields))

    @classmethod
    def read(
        cls,
        entries: Entries,
        evaluator: Evaluator,
        variables: Variables[str, Any],
        owner: Scalar,
        complete: bool = True,
    ) -> Self:
        """Evaluate and validate. `complete` is false when a key was refused: it may be the one
        that seems to be missing. Raises `UnknownError` when there is nothing new to report."""
        values, problems = {}, []
        for key, entry in entries.items():
            try:
                if key in cls.verbatim and isinstance(entry.value, Scalar):
                    values[key] = entry.value.text
                elif key in cls.verbatim:
                    values[key] = as_text(entry.value)
                else:
                    as_written = cls.readers()[key].as_written
                    values[key] = evaluate(entry.value, evaluator, variables, as_written)
            except SpecError as problem:
                problems += problem.at(entry.span).diagnostics
                complete = False
            except UnknownError:
                complete = False
        try:
            options: Self = cls.validator().validate_python(values)
            if complete:
                options.check_together()
                return options
        except ValidationError as invalid:
            problems += _reworded(invalid, entries, owner, complete)
        except SpecError as problem:
            (fault,) = problem.diagnostics
            span = owner.span
            if culprit := entries.get(fault.option or ""):
                span = culprit.key.span if fault.code == "conflicting-options" else culprit.span
            problems += problem.at(span).diagnostics
        raise SpecError(problems) if problems else UnknownError()

    def check_together(self) -> None:
        """Raise if the options, each valid alone, do not go together."""

    def exactly_one_of(self, *keys: str) -> None:
        if not self.at_most_one_of(*keys):
            raise error("missing-option", f"this layer needs {choices(keys)}")

    def at_most_one_of(self, *keys: str) -> list[str]:
        given = [key for key in keys if key in self.model_fields_set]
        if len(given) > 1:
            message = f"{choices(given, 'and')} cannot be given together"
            raise error("conflicting-options", message, "keep one of them", option=given[-1])
        return given


def collect(
    tree: Tree, keys: Iterable[str], owner: str, problems: list[Diagnostic]
) -> tuple[Entries, bool]:
    """A mapping's entries under their proper keys, and whether every key could be placed."""
    by_folded = {fold(key): key for key in keys}
    if not isinstance(tree, Mapping):
        message = (
            f"{owner} must be a mapping with keys such as {choices(by_folded.values(), most=3)}"
        )
        problems.append(Diagnostic("bad-structure", message, span=tree.span))
        return {}, False
    entries: Entries = {}
    complete = True
    written = {fold(key.text) for key, _ in tree.entries}
    for key, value in tree.entries:
        known = by_folded.get(fold(key.text))
        if known is None:
            options = list(by_folded.values())
            problems.append(_unknown_key(key, options, owner))
            # Going on as if a plain slip were mended finds the mistakes behind it.
            meant = foreign_option(key.text, options) or nearest(key.text, options, _SURE)
            if (
                meant
                and fold(meant) not in written
                and meant not in entries
                and ":" not in key.text
            ):
                entries[meant] = Entry(key, value)
            else:
                complete = False
        elif known in entries:
            problems.append(yaml_mistakes.duplicate_key(key, entries[known].key))
        else:
            entries[known] = Entry(key, value)
    return entries, complete


def missing_option(owner: Scalar, key: str) -> Diagnostic:
    message = f"{quoted(owner.text)} needs {quoted(key)}"
    return Diagnostic("missing-option", message, f"add `{key}: …`", owner.span)


def _unknown_key(key: Scalar, known: list[str], owner: str) -> Diagnostic:
    help = foreign_option_help(key.text, known) or did_you_mean(key.text, known)
    return yaml_mistakes.missing_space(key.text, key.span) or Diagnostic(
        "unknown-key",
        f"{owner} has no key {quoted(key.text)}",
        help or f"its keys are {choices(known, 'and')}",
        key.span,
    )


def _reworded(
    invalid: ValidationError, entries: Entries, owner: Scalar, complete: bool
) -> Iterable[Diagnostic]:
    for detail in invalid.errors():
        key = str(detail["loc"][0])
        if detail["type"] == "missing":
            if complete:
                yield missing_option(owner, key)
            continue
        problem: BadValueError = detail["ctx"]["error"]
        entry = inner_entry(entries[key], problem.indices)
        span = inner_entry(entry, [problem.key]).key.span if problem.key else entry.span
        message = f"{quoted(problem.subject(key))} {problem.message}"
        yield Diagnostic(problem.code, message, problem.help, span)


def inner_entry(entry: Entry, way: Iterable[int | str]) -> Entry:
    """The entry at these positions and keys, as far as they are written out."""
    for step in way:
        if isinstance(entry.value, Sequence) and isinstance(step, int):
            items = entry.value.items
            entry = Entry(entry.key, items[step]) if step < len(items) else entry
        elif isinstance(entry.value, Mapping):
            entry = next(
                (Entry(*each) for each in entry.value.entries if each[0].text == step), entry
            )
    return entry
