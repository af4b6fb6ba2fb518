"""From an expression's text to a syntax tree that holds only what the language has."""

import ast
import re
import warnings
from functools import lru_cache
from typing import NamedTuple

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import past_limit, quoted
from convspec.support import limits

_TOKENS = re.compile(r"""('[^']*'|"[^"]*")|\$(\w+)|(#)""")


class Expression(NamedTuple):
    """`variables` maps each placeholder in the tree to the name that followed its `$`."""

    tree: ast.expr
    variables: dict[str, str]
    steps: int


@lru_cache(maxsize=4096)
def parse_expression(text: str) -> Expression:
    if len(text) > limits.EXPRESSION_LENGTH:
        raise past_limit("the length of this expression", limits.EXPRESSION_LENGTH)
    variables: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        # A placeholder lets `$lambda` or `$in` parse, and tells `$width` from a bare `width`.
        if match[1]:
            return match[1]
        if match[3]:
            raise SyntaxError("`#` has no meaning here")
        key = f"_dollar_{len(variables)}_"
        variables[key] = match[2]
        return f" {key} "

    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(
                " ".join(_TOKENS.sub(placeholder, text).splitlines()).strip(), mode="eval"
            )
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _unreadable(text) from None
    level: list[ast.AST] = [tree]
    steps = 0
    for _ in range(limits.EXPRESSION_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        steps += len(level)
        if not level:
            return Expression(tree.body, variables, steps)
    raise past_limit("the nesting of this expression", limits.EXPRESSION_NESTING)


def _unreadable(text: str) -> SpecError:
    help = "expressions have Python's syntax, as in `2 if $i == 0 else 1`"
    if "${" in text:
        help = "write a variable as `$name`, with no braces"
    return error("bad-expression", f"cannot read the expression {quoted(text)}", help)
