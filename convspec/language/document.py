"""A spec's top level: its header, vars and inputs, with the caller's overrides applied."""

from collections.abc import Mapping as PythonMapping
from typing import Any, NamedTuple, TypeVar

from convspec.diagnostics import Diagnostic, Source, Span, SpecError, error
from convspec.diagnostics.wording import choices, did_you_mean, quoted
from convspec.language import fields, yaml_reader
from convspec.language.checkpoint import CheckpointOptions
from convspec.language.expressions import UNKNOWN, Evaluator, UnknownError
from convspec.language.models import Budget, Expect, Header, InputOptions, input_shape
from convspec.language.options import Entries, Entry, OptionsModel, collect
from convspec.language.stated import Stated
from convspec.language.tree import Mapping, Scalar, Tree, is_null
from convspec.language.values import evaluate_variable

STRUCTURE_KEYS = (
    "input",
    "inputs",
    "include",
    "vars",
    "blocks",
    "layers",
    "weights",
    "expect",
    "budget",
)
RESERVED_VARIABLES = ("i", "input", "previous")
_Model = TypeVar("_Model", bound=OptionsModel)


class Overrides(NamedTuple):
    """What the caller changes. In `inputs`, the empty name stands for the only input."""

    vars: PythonMapping[str, Any] = {}
    inputs: PythonMapping[str, Any] = {}
    outputs: tuple[str, ...] = ()
    stated: Stated = Stated()


class Declared(NamedTuple):
    """An input as written. `options` is None if it has a mistake."""

    options: InputOptions | None
    entries: Entries
    span: Span


class Document:
    """Reading goes on after a mistake, which is added to `problems`, so that all are found.
    A spec that is included, by `parent`, may hold nothing but blocks."""

    def __init__(
        self,
        tree: Tree,
        overrides: Overrides,
        problems: list[Diagnostic],
        parent: "Document | None" = None,
    ) -> None:
        self.tree = tree
        self.overrides = overrides
        self.problems = problems
        self.is_included = parent is not None
        self.evaluator: Evaluator = parent.evaluator if parent else Evaluator()
        self.start = tree.span._replace(end_line=tree.span.line, end_column=tree.span.column)
        keys = [*STRUCTURE_KEYS, *Header.readers()]
        entries, self.complete = collect(tree, keys, "a spec", problems)
        self.entries = {key: entry for key, entry in entries.items() if not is_null(entry.value)}
        self.variables: dict[str, Any] = {}
        self.variable_entries = self.named("vars")
        self._read_variables()
        header = {key: entry for key, entry in self.entries.items() if key in Header.readers()}
        self.header = self._validate(Header, header, Scalar("spec", True, self.start), True)
        self.inputs = self._read_inputs()
        self.weights = self._read_weights()
        self.expect, self.expect_entries = self._section(Expect, "expect")
        self.budget, self.budget_entries = self._section(Budget, "budget")
        if "layers" not in self.entries:
            self._missing("layers", "list the network under `layers:`")

    def named(self, key: str) -> list[tuple[Scalar, Tree]]:
        """The entries of a top-level mapping from the user's names."""
        return named_entries(self.entries.get(key), self.problems)

    def _missing(self, key: str, help: str) -> None:
        if self.complete and not self.is_included:
            self.problems.append(
                Diagnostic("bad-structure", f"the spec has no `{key}`", help, self.start)
            )

    def _read_variables(self) -> None:
        declared = {key.text: (key, value) for key, value in self.variable_entries}
        for name in self.overrides.vars.keys() - declared.keys():
            help = (
                did_you_mean(name, declared)
                or f"its vars are: {choices(declared, 'and') or 'none'}"
            )
            span = self.entries["vars"].key.span if "vars" in self.entries else self.start
            message = f"cannot set {quoted(name)}: the spec has no such var"
            self.problems.append(Diagnostic("unknown-name", message, help, span))
        for name, (key, tree) in declared.items():
            value = UNKNOWN
            try:
                check_variable_name(key)
                if name in self.overrides.vars:
                    tree = _override_tree(name, self.overrides.vars[name])
                value = evaluate_variable(tree, self.evaluator, self.variables)
            except SpecError as problem:
                self.problems += problem.diagnostics
            except UnknownError:
                pass
            self.variables[name] = value

    def _read_inputs(self) -> dict[str, Declared]:
        written = self.named("inputs")
        if "input" in self.entries:
            if written:
                message = "`input` and `inputs` cannot be given together"
                span = self.entries["inputs"].key.span
                self.problems.append(Diagnostic("conflicting-options", message, "keep one", span))
            key, tree = self.entries["input"]
            written.insert(0, (Scalar("input", True, key.span), tree))
        elif not written and "inputs" not in self.entries:
            self._missing("input", "give its shape, channels first, as in `input: [3, 224, 224]`")
        inputs = {key.text: self._read_input(key, tree) for key, tree in written}
        for name, shape in self.overrides.inputs.items():
            try:
                self._override_input(inputs, name, shape)
            except SpecError as problem:
                self.problems += problem.at(
                    next(iter(inputs.values())).span if inputs else self.start
                ).diagnostics
        ranks = {len(each.options.shape) for each in inputs.values() if each.options}
        return {name: self._restated(each, ranks) for name, each in inputs.items()}

    def _restated(self, declared: Declared, ranks: set[int]) -> Declared:
        """With the caller's `mean` and `std`, which are part of the graph."""
        options = declared.options
        if not options or options.dtype == "int64":
            return declared
        stated = self.overrides.stated.for_input(len(options.shape), ranks).normalisation
        entries = {key: entry for key, entry in declared.entries.items() if key not in stated}
        return Declared(options.model_copy(update=stated), entries, declared.span)

    def _read_input(self, key: Scalar, tree: Tree) -> Declared:
        entries, complete = {"shape": Entry(key, tree)}, True
        if isinstance(tree, Mapping):
            entries, complete = collect(tree, InputOptions.readers(), "an input", self.problems)
        if key.text != "input":
            check_name(key, self.problems)
        span = entries["shape"].span if "shape" in entries else key.span
        return Declared(self._validate(InputOptions, entries, key, complete), entries, span)

    def _override_input(self, inputs: dict[str, Declared], name: str, shape: Any) -> None:
        if name not in inputs and len(inputs) == 1:
            # In `L=30`, the whole shape of some tokens, the name is an axis's.
            shape = f"{name}={shape}" if name and str(shape).isdigit() else shape
            name = "" if str(shape).startswith(f"{name}=") else name
        if not name and len(inputs) == 1:
            (name,) = inputs
        if name not in inputs:
            message = (
                f"the spec has no input {quoted(name)}" if name else "the spec has several inputs"
            )
            raise error(
                "unknown-name", message, f"name one of {choices(inputs)}, as in `NAME=3x32x32`"
            )
        declared = inputs[name]
        try:
            axes = input_shape(yaml_reader.plain_data(shape))
        except fields.BadValueError as problem:
            inputs[name] = declared._replace(options=None)
            message = f"the input shape {quoted(shape)} {problem.message}"
            raise error(
                problem.code,
                message,
                problem.help if "batch" in message else "write it as in `3x224x224`",
            ) from None
        if declared.options:
            inputs[name] = declared._replace(
                options=declared.options.model_copy(update={"shape": axes})
            )

    def _read_weights(self) -> CheckpointOptions | None:
        entry = self.entries.get("weights")
        if entry and isinstance(entry.value, Scalar):
            return self._validate(CheckpointOptions, {"file": entry}, entry.key, True)
        return self._section(CheckpointOptions, "weights")[0]

    def _section(self, model: type[_Model], key: str) -> tuple[_Model | None, Entries]:
        if key not in self.entries:
            return None, {}
        owner, tree = self.entries[key]
        entries, complete = collect(tree, model.readers(), f"`{key}`", self.problems)
        return self._validate(model, entries, owner, complete), entries

    def _validate(
        self, model: type[_Model], entries: Entries, owner: Scalar, complete: bool
    ) -> _Model | None:
        try:
            return model.read(entries, self.evaluator, self.variables, owner, complete)
        except SpecError as problem:
            self.problems += problem.diagnostics
        except UnknownError:
            pass
        return None


def named_entries(entry: Entry | None, problems: list[Diagnostic]) -> list[tuple[Scalar, Tree]]:
    if entry is None or is_null(entry.value):
        return []
    if isinstance(entry.value, Mapping):
        return list(entry.value.entries)
    message = f"{quoted(entry.key.text)} must be a mapping from names to values"
    problems.append(Diagnostic("bad-structure", message, "write it as `{name: …}`", entry.span))
    return []


def check_name(key: Scalar, problems: list[Diagnostic]) -> None:
    try:
        fields.name(key.text)
    except fields.BadValueError as problem:
        problems.append(
            Diagnostic(problem.code, f"a name {problem.message}", problem.help, key.span)
        )


def check_variable_name(key: Scalar) -> None:
    if key.text in RESERVED_VARIABLES:
        message = f"`${key.text}` already has a meaning"
        raise error("duplicate-name", message, "choose another name", key.span)
    if not key.text.isidentifier():
        message = f"{quoted(key.text)} cannot follow a `$`"
        raise error("bad-value", message, "use letters, digits and `_`", key.span)


def _override_tree(name: str, value: Any) -> Tree:
    """Text is read as YAML, as it would be in the file."""
    if isinstance(value, str) and not value.strip():
        raise error(
            "bad-value", f"the var {quoted(name)} is set to nothing", f"write `{name}=VALUE`"
        )
    text = value if isinstance(value, str) else yaml_reader.to_yaml(value)
    return yaml_reader.parse(Source(f"--set {name}", text), [])
