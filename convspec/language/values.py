"""From a tree to Python values, with its expressions evaluated."""

import re
from collections.abc import Mapping as Variables
from typing import Any

from convspec.diagnostics import Span, SpecError, error
from convspec.language.expressions import Evaluator
from convspec.language.tree import Mapping, Scalar, Sequence, Tree, read_word

_DYNAMIC_AXIS = re.compile(r"\s*([^\W\d]\w*)\s*=(?!=)(.*)", re.DOTALL)


def mentions(tree: Tree, pattern: str = r"\$") -> bool:
    """Whether any value in the tree matches; by default, whether it has an expression."""
    if isinstance(tree, Scalar):
        return "$" in tree.text and bool(re.search(pattern, tree.text))
    children = tree.items if isinstance(tree, Sequence) else [value for _, value in tree.entries]
    return any(mentions(child, pattern) for child in children)


def evaluate(
    tree: Tree, evaluator: Evaluator, variables: Variables[str, Any], as_written: bool = False
) -> Any:
    """`as_written` keeps plain words as text, which is how names and paths are read."""
    evaluator.spend(1)
    if isinstance(tree, Sequence):
        return [evaluate(item, evaluator, variables, as_written) for item in tree.items]
    if isinstance(tree, Mapping):
        return {
            key.text: evaluate(value, evaluator, variables, as_written)
            for key, value in tree.entries
        }
    if "$" not in tree.text:
        return (tree.text or None) if as_written else tree.value
    try:
        if axis := _DYNAMIC_AXIS.fullmatch(tree.text):
            return f"{axis[1]}={evaluator.evaluate(axis[2], variables)}"
        return evaluator.evaluate(tree.text, variables)
    except SpecError as problem:
        raise problem.at(_narrowed(tree.span, problem.diagnostics[0].option)) from None


def evaluate_variable(tree: Tree, evaluator: Evaluator, variables: Variables[str, Any]) -> Any:
    """The value of a var or an arg. No field type will read it first, so `"32"` becomes 32 here."""
    if isinstance(tree, Mapping):
        message = "a var or an arg is a number, a flag, text or a list, not a mapping"
        raise error("bad-value", message, span=tree.span)
    if isinstance(tree, Sequence):
        value = [evaluate_variable(item, evaluator, variables) for item in tree.items]
    else:
        value = evaluate(tree, evaluator, variables)
        if value == tree.text and str(read_word(tree.text)).lower() == tree.text.lower():
            value = read_word(tree.text)
    try:
        return evaluator.bounded(value)
    except SpecError as problem:
        raise problem.at(tree.span) from None


def _narrowed(span: Span, word: str | None) -> Span:
    """The part of a one-line span that holds `word`."""
    if word and span.line == span.end_line:
        text = span.source.lines[span.line - 1][span.column - 1 : span.end_column - 1]
        if found := re.search(re.escape(word) + r"\b", text):
            start = span.column + found.start()
            return span._replace(column=start, end_column=start + len(word))
    return span
