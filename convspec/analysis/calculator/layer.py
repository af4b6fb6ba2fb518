"""One layer with no file: it is checked as a spec of that layer alone."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from convspec.analysis import lints
from convspec.analysis.sizes import sizes
from convspec.diagnostics import Diagnostic, Source, SpecError, error
from convspec.diagnostics.wording import quoted
from convspec.graph import Graph, Node
from convspec.language import fields, yaml_reader
from convspec.language.document import Overrides
from convspec.language.expansion.assemble import assemble

_WINDOWED_KINDS = ("conv", "conv_transpose", "max_pool", "avg_pool")
_FOREIGN_KINDS = {
    "convolution": "conv",
    "deconv": "conv_transpose",
    "transposedconv": "conv_transpose",
    "pool": "max_pool",
    "averagepool": "avg_pool",
}

OptionValue = int | str | Sequence[Any]


class Question(NamedTuple):
    """A kind, an input with its channels first, and options as a spec would have them."""

    kind: str
    input: tuple[int, ...]
    options: Mapping[str, Any]

    @property
    def rank(self) -> int:
        return len(self.input) - 1

    def __str__(self) -> str:
        """As a line of a spec."""
        written = ", ".join(f"{key}: {str(value).lower()}" for key, value in self.options.items())
        return f"{self.kind}: {{{written}}}"


class CheckedLayer(NamedTuple):
    graph: Graph
    node: Node
    warnings: list[Diagnostic]


def question(kind: str, input: OptionValue, options: Mapping[str, Any]) -> Question:
    """One or two numbers are a size with one channel, unless the kind ends in `1d` to `3d`."""
    suffixed = re.fullmatch(r"(.+?)[-_]?([123])[dD]", kind)
    try:
        kind = fields.word(suffixed[1] if suffixed else kind, _WINDOWED_KINDS, _FOREIGN_KINDS)
    except fields.BadValueError as problem:
        raise error("unknown-kind", f"the kind {problem.message}", problem.help) from None
    shape = read_sizes(input, "input")
    rank = int(suffixed[2]) if suffixed else len(shape) - (len(shape) > 2)
    shape = shape * rank if len(shape) == 1 else shape
    if len(shape) not in (rank, rank + 1) or rank > 3:
        message = f"{quoted(input)} is not an input for {min(rank, 3)} spatial axes"
        raise error("wrong-rank", message, "shapes are channels first, with no batch axis")
    shape = (1, *shape)[-rank - 1 :]
    given = {key: _as_in_a_spec(value) for key, value in options.items() if value is not None}
    if kind.startswith("conv"):
        given = {"channels": shape[0]} | given
    return Question(kind, shape, given)


def read_sizes(value: OptionValue, name: str) -> tuple[int, ...]:
    try:
        return fields.several(fields.integer)(_as_in_a_spec(value))
    except fields.BadValueError as problem:
        help = "write a size such as `5x5`, or a shape such as `3x32x32`"
        raise error(problem.code, f"each size of the {name} {problem.message}", help) from None


def answer(asked: Question) -> CheckedLayer:
    spec = {"input": asked.input, "layers": [{asked.kind: asked.options}]}
    problems: list[Diagnostic] = []
    try:
        tree = yaml_reader.parse(Source("calc", yaml_reader.to_yaml(spec)), problems)
        assembly = assemble(tree, Overrides())
        problems += assembly.problems
    except SpecError as problem:
        problems += problem.diagnostics
    if problems:
        raise SpecError(map(_placeless, problems))
    graph, node = assembly.graph, assembly.graph.nodes[-1]
    if node.failure:
        axes = [axis for axis in sizes(graph).axes if not axis.sizes.empty]
        rules = ", ".join(f"{axis.name} {axis.rule}" for axis in axes)
        help = "change the kernel or the padding"
        if axes:
            help += f", or use an input with {rules}"
        hints = map(_warning, lints.warnings(graph, sound=False))
        raise SpecError([_placeless(node.failure._replace(help=help)), *hints])
    return CheckedLayer(graph, node, [_warning(each) for each in lints.warnings(graph, sound=True)])


def _as_in_a_spec(value: Any) -> Any:
    """`3,3`, `(3, 3)` and `3x3` are lists, and so is `[[0, 1]]`."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, tuple) else value
    listed = re.sub(r"(?<=\d)\s*[xX×]\s*(?=\d)", ",", value).translate(str.maketrans("()", "[]"))
    if re.fullmatch(r"[-\d\s,\[\]]{1,200}", listed):
        with suppress(ValueError):
            items = json.loads(f"[{listed}]")
            return items[0] if len(items) == 1 else items
    return value


def _placeless(diagnostic: Diagnostic) -> Diagnostic:
    return diagnostic._replace(span=None, labels=(), layer=None)


def _warning(warning: Diagnostic) -> Diagnostic:
    """Without its last line of help, which is about `allow`."""
    return _placeless(warning._replace(help=(warning.help or "").rpartition("\n")[0]))
