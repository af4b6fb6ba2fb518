"""Evaluating expressions by walking their syntax tree. Nothing is ever executed."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices, did_you_mean, past_limit, quoted
from convspec.language.expression_parser import parse_expression
from convspec.support import limits


class UnknownError(Exception):
    """A value is unknown because of a mistake that has already been reported."""


UNKNOWN = object()


class TensorInfo(NamedTuple):
    """What `$input`, `$previous` and a block's inputs stand for."""

    channels: int


def round_to(value: float, multiple: int) -> int:
    """MobileNet's rounding: to the nearest multiple, but never down by more than a tenth."""
    rounded = max(multiple, int(value + multiple / 2) // multiple * multiple)
    return rounded + multiple if rounded < 0.9 * value else rounded


def _round(value: float, digits: int | None = None) -> float:
    return round(value, None if digits is None else max(-20, min(digits, 400)))


def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > 64:
        raise _number_too_large()
    return base**exponent


def _multiply(left: Any, right: Any) -> Any:
    for items, times in ((left, right), (right, left)):
        repeats = isinstance(items, list) and isinstance(times, int)
        if repeats and len(items) * times > limits.EXPRESSION_ITEMS:
            raise _too_many_items()
    return left * right


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "int": int,
    "round": _round,
    "ceil": math.ceil,
    "len": len,
    "str": str,
    "round_to": round_to,
}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class Evaluator:
    """Evaluates one spec's expressions, within one budget of work."""

    def __init__(self) -> None:
        self.steps = 0

    def evaluate(self, text: str, variables: Mapping[str, Any]) -> Any:
        expression = parse_expression(text)
        self.spend(expression.steps)
        for name in expression.variables.values():
            if name not in variables:
                raise _unknown_variable(name, variables)
        bound = {key: variables[name] for key, name in expression.variables.items()}
        try:
            return self._value(expression.tree, bound)
        except ZeroDivisionError:
            raise error("bad-expression", f"{quoted(text)} divides by zero") from None
        except OverflowError:
            raise _number_too_large() from None
        except (TypeError, ValueError, IndexError) as problem:
            raise error("bad-expression", f"cannot evaluate {quoted(text)}: {problem}") from None

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > limits.EXPRESSION_STEPS:
            raise past_limit("the work of evaluating this spec's values", limits.EXPRESSION_STEPS)

    def bounded(self, value: Any) -> Any:
        """The value, once it is known to be within the limits on numbers, text and lists."""
        if isinstance(value, list | str):
            level, items = [value], 0
            for _ in range(limits.EXPRESSION_NESTING):
                items += sum(len(each) for each in level)
                if items > limits.EXPRESSION_ITEMS:
                    raise _too_many_items()
                lists = (each for each in level if isinstance(each, list))
                if not (level := [x for each in lists for x in each if isinstance(x, list | str)]):
                    self.spend(items)
                    return value
            raise past_limit("the nesting of this list", limits.EXPRESSION_NESTING)
        if isinstance(value, complex):
            raise ValueError("the result is not a real number")
        if isinstance(value, int | float) and not abs(value) <= limits.EXPRESSION_NUMBER:
            raise _number_too_large()
        return value

    def _value(self, node: ast.expr, bound: dict[str, Any]) -> Any:
        value = self._compute(node, bound)
        if isinstance(value, TensorInfo):
            raise error("bad-expression", "a tensor is not a number", "write `$input.channels`")
        return self.bounded(value)

    def _compute(self, node: ast.expr, bound: dict[str, Any]) -> Any:
        match node:
            case ast.Name(name) if name in bound:
                if bound[name] is UNKNOWN:
                    raise UnknownError
                return bound[name]
            case ast.Constant(int() | float() | str() as constant):
                return constant
            case ast.Name("true" | "false" as word):
                return word == "true"
            case ast.Name(name):
                help = f"write `${name}` for a variable, or `'{name}'` for text"
                raise error("bad-expression", f"{quoted(name)} has no meaning by itself", help)
            case ast.Attribute(owner, attribute):
                tensor = self._compute(owner, bound)
                if not isinstance(tensor, TensorInfo) or attribute != "channels":
                    help = (
                        "`$input`, `$previous` and a block's inputs have `.channels`, and no more"
                    )
                    raise error("bad-expression", f"there is no {quoted('.' + attribute)}", help)
                return tensor.channels
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                operands = [self._value(left, bound), self._value(right, bound)]
                texts = [each for each in operands if isinstance(each, str)]
                if texts and not (isinstance(op, ast.Add) and len(texts) == 2):
                    raise TypeError(f"{quoted(texts[0])} is text; only `+` with more text applies")
                return _OPERATORS[type(op)](*operands)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._value(operand, bound))
            case ast.BoolOp(op, parts):
                for part in parts:
                    if bool(value := self._value(part, bound)) == isinstance(op, ast.Or):
                        break
                return value
            case ast.Compare(first, ops, others) if all(type(op) in _OPERATORS for op in ops):
                value = self._value(first, bound)
                for comparison, other in zip(ops, others, strict=True):
                    if not _OPERATORS[type(comparison)](value, value := self._value(other, bound)):
                        return False
                return True
            case ast.IfExp(test, then, otherwise):
                return self._value(then if self._value(test, bound) else otherwise, bound)
            case ast.List(items):
                return [self._value(item, bound) for item in items]
            case ast.Subscript(items, ast.Slice(start, stop, step)):
                ends = [end and self._value(end, bound) for end in (start, stop, step)]
                return self._value(items, bound)[slice(*ends)]
            case ast.Subscript(items, index):
                return self._value(items, bound)[_whole(self._value(index, bound))]
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](*(self._value(each, bound) for each in arguments))
            case ast.Call():
                help = f"the functions are {choices(_FUNCTIONS, 'and')}, with no keyword arguments"
                raise error("bad-expression", "expressions cannot make this call", help)
        help = (
            "they have arithmetic (`**` is a power), comparisons, conditionals, lists and indexing"
        )
        raise error("bad-expression", "expressions do not have this syntax", help)


def _whole(index: Any) -> Any:
    return int(index) if isinstance(index, float) and index.is_integer() else index


def _unknown_variable(name: str, variables: Mapping[str, Any]) -> SpecError:
    known = [f"${each}" for each in variables]
    help = did_you_mean(f"${name}", known) or "declare it under `vars`, or as an arg of the block"
    if name == "i":
        help = "`$i` exists only in a layer with `repeat`; pass it to a block as an arg"
    return error(
        "unknown-name", f"there is no variable {quoted('$' + name)} here", help, option=f"${name}"
    )


def _number_too_large() -> SpecError:
    return past_limit("a number in this expression", limits.EXPRESSION_NUMBER)


def _too_many_items() -> SpecError:
    return past_limit("the length of this list or text", limits.EXPRESSION_ITEMS)
