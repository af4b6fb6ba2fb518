"""The constructor arguments of a class: the values that differ between its copies."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from convspec.backends.torch.calls import CallCode, Value
from convspec.backends.torch.parts import Body, Part
from convspec.backends.torch.text import identifier, literal, rounded
from convspec.support.unique_names import UniqueNames

Column = list[object]


class Argument(NamedTuple):
    """`column` holds its value in each copy."""

    name: str
    family: str
    column: Column
    default: object

    def declaration(self) -> str:
        kinds = " | ".join(dict.fromkeys(type(each).__name__ for each in self.column))
        default = "" if self.default is None else f" = {literal(self.default)}"
        return f"{self.name}: {kinds}{default}"


class Constructor:
    """`replaced` has the code that stands for each varying value of the first copy."""

    def __init__(self, copies: list[Part], reserved: Iterable[str]) -> None:
        self.replaced: dict[Value, str] = {}
        self._arguments: dict[tuple[str, str], Argument] = {}
        self._names = UniqueNames(reserved)
        self._bodies: list[Body] = [each.body for each in copies if each.body]
        varying = []
        for row in zip(*map(_values, copies), strict=True):
            (part, value), column = row[0], [each.value for _, each in row]
            if any(each != value.value for each in column):
                varying.append((part, value, column))
            elif any(each.default != value.default for _, each in row):
                self.replaced[value] = literal(value.value)
        # Those that the spec has a name for come first, so that equal values take that name.
        for _, value, column in varying:
            if name := self._name_in_spec(value, column):
                self._argument(name, value, column)
        for part, value, column in varying:
            name = self._own_name(part, value, column)
            self.replaced[value] = self._argument(name, value, column)
        self.arguments = sorted(
            self._arguments.values(),
            key=lambda each: (each.default is not None, each.name != "in_channels"),
        )

    def call(self, callee: str, copy: int) -> CallCode:
        values = (
            Value(each.name, each.column[copy], each.default, True, each.family)
            for each in self.arguments
        )
        return CallCode(callee, *values)

    def _argument(self, name: str, value: Value, column: Column) -> str:
        key = value.family or value.name, repr(column)
        if key not in self._arguments:
            has_default = value.default in column and not isinstance(value.default, list)
            default = value.default if has_default else None
            self._arguments[key] = Argument(self._names.new(name), key[0], column, default)
        return self._arguments[key].name

    def _name_in_spec(self, value: Value, column: Column) -> str | None:
        """The block's arg or input that always has this value. Whole numbers other than channels
        are never matched, since they are often equal by chance."""
        if value.family != "channels" and all(isinstance(each, int) for each in column):
            return None
        for name in self._bodies[0].scope.options:
            if [rounded(each.scope.options[name]) for each in self._bodies] == column:
                return identifier(name, "value")
        if value.family != "channels":
            return None
        if column == [each.reads[0].shape[0] for each in self._bodies if each.reads]:
            return "channels" if column == self._outputs() else "in_channels"
        for index, name in enumerate(self._bodies[0].scope.input_names):
            inputs = (each.scope.inputs[index] for each in self._bodies)
            if column == [each.shape[0] for each in inputs]:
                return identifier(f"{name}_channels", "in_channels")
        return None

    def _outputs(self) -> Column:
        return [each.writes[0].shape[0] for each in self._bodies if each.writes]

    def _own_name(self, part: Part, value: Value, column: Column) -> str:
        name = value.name
        if value.family == "channels" and name.endswith("channels"):
            name = "out_channels" if column == self._outputs() else "hidden_channels"
        if name not in self._names:
            return name
        return identifier(f"{part.name if part.is_named else part.hint}_{value.name}", name)


def _values(copy: Part) -> Iterator[tuple[Part, Value]]:
    for part in copy.members():
        if part.call:
            yield from ((part, value) for value in part.call.values())
