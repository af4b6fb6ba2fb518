"""Constructor calls whose values can later be replaced by a class's arguments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from convspec.backends.torch.text import literal

_Item = TypeVar("_Item")


@dataclass(eq=False, slots=True)
class Value:
    """One argument. With a `keyword` it is left out where it equals its `default`.

    Values of one `family` measure the same kind of thing, so one may stand for another.
    """

    name: str
    value: object
    default: object = None
    keyword: bool = False
    family: str = ""


def channels(name: str, number: int) -> Value:
    return Value(name, number, family="channels")


def option(name: str, value: object, default: object = None) -> Value:
    return Value(name, value, default, keyword=True)


def compact(per_axis: Sequence[_Item]) -> _Item | tuple[_Item, ...]:
    """One number, where all are alike."""
    return per_axis[0] if len(set(per_axis)) == 1 else tuple(per_axis)


class CallCode:
    """With no `callee` it is a tuple."""

    def __init__(self, callee: str, *arguments: "Value | CallCode") -> None:
        self.callee = callee
        self.arguments = arguments

    def values(self) -> Iterator[Value]:
        for argument in self.arguments:
            yield from argument.values() if isinstance(argument, CallCode) else [argument]

    def skeleton(self) -> tuple[object, ...]:
        """What two calls have in common when they differ only in their values."""
        inner = (
            each.skeleton() if isinstance(each, CallCode) else each.name for each in self.arguments
        )
        return (self.callee, *inner)

    def text(self, replaced: Mapping[Value, str] = {}) -> str:
        written = []
        for each in self.arguments:
            if isinstance(each, CallCode):
                written.append(each.text(replaced))
            elif not each.keyword:
                written.append(replaced.get(each) or literal(each.value))
            elif each in replaced or each.value != each.default:
                written.append(f"{each.name}={replaced.get(each) or literal(each.value)}")
        return f"{self.callee}({', '.join(written)})"


class Step(NamedTuple):
    """One thing done to a tensor: by a `module`, by a `function`, or by either as suits the place.

    `function` and `call` are templates. `{0}` is the tensor so far, `{1}` and on are the layer's
    other inputs, and `{layer}` is the module: for a function, the one whose weights it borrows.
    `name` is for a module that the spec does not name. A layer's `main` step takes its name.
    """

    name: str
    module: CallCode | None = None
    function: str | None = None
    call: str = "{layer}({0})"
    main: bool = True


def borrowed(function: str, has_bias: bool, *options: Value, before: str = "") -> Step:
    """A call of `torch.nn.functional` with another layer's weight and bias."""
    tensors = ["{0}", before, "{layer}.weight", "{layer}.bias" if has_bias else ""]
    return Step("", function=template(f"F.{function}", tensors, options))


def template(function: str, code: Sequence[str], options: Sequence[Value]) -> str:
    """A call with some arguments as code, and then the options that differ from their defaults."""
    written = [*code, CallCode("", *options).text()[1:-1]]
    return f"{function}({', '.join(filter(None, written))})"
