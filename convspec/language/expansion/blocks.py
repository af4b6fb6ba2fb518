"""A block's declaration: its args and inputs. An included spec is a block too."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from convspec.diagnostics import Diagnostic, Span, SpecError, error
from convspec.diagnostics.wording import choices, quoted
from convspec.language.document import Document, check_name, check_variable_name, named_entries
from convspec.language.options import Entry, collect, missing_option
from convspec.language.tree import Scalar, Sequence, Tree, fold, is_null, read_word

if TYPE_CHECKING:
    from convspec.language.expansion.items import Item

#: An arg may have the name of any other option of every layer, so that a new one breaks no block.
_NOT_ARGS = ("name", "from", "repeat", "share", "when", "expect", "allow")


@dataclass(eq=False, repr=False)
class Block:
    """`args` maps each name to its default, or to None if it is required. `home` is the spec that
    it is written in. If the block `is_spec`, it is the whole of that one."""

    name: str
    span: Span
    args: dict[str, Tree | None]
    inputs: tuple[str, ...]
    complete: bool
    inline: bool
    home: Document
    is_spec: bool = False
    items: "list[Item]" = field(default_factory=list)


def spec_as_block(name: str, spec: Document, layers: "list[Item]") -> Block:
    args: dict[str, Tree | None] = {
        key.text: value for key, value in spec.variable_entries if fold(key.text) not in _NOT_ARGS
    }
    inputs = tuple(spec.inputs) or ("input",)
    return Block(
        name,
        spec.start,
        args,
        inputs,
        spec.complete,
        inline=False,
        home=spec,
        is_spec=True,
        items=layers,
    )


def declare(name: str, key: Scalar, tree: Tree, home: Document) -> tuple[Block, Entry | None]:
    """The block, and its `layers`, which are read once every block is known."""
    problems = home.problems
    owner = f"the block {quoted(key.text)}"
    entries, complete = collect(tree, ["args", "inputs", "inline", "layers"], owner, problems)
    if complete and "layers" not in entries:
        problems.append(missing_option(key, "layers"))
    before = len(problems)
    args = _read_args(entries.get("args"), problems)
    inputs = _read_inputs(entries.get("inputs"), problems)
    inline = read_inline(entries.get("inline"), problems)
    block = Block(
        name,
        key.span,
        args,
        inputs,
        complete and "layers" in entries and len(problems) == before,
        inline,
        home,
    )
    return block, entries.get("layers")


def _read_args(entry: Entry | None, problems: list[Diagnostic]) -> dict[str, Tree | None]:
    args: dict[str, Tree | None] = {}
    taken = set(_NOT_ARGS)
    for key, default in named_entries(entry, problems):
        try:
            check_variable_name(key)
            if fold(key.text) in taken:
                message = f"{quoted(key.text)} is already an option of this block"
                note = f"every layer takes {choices(_NOT_ARGS, 'and')}"
                raise error("duplicate-name", message, "rename the arg", key.span, notes=[note])
            taken.add(fold(key.text))
            args[key.text] = None if is_null(default) else default
        except SpecError as problem:
            problems += problem.diagnostics
    return args


def _read_inputs(entry: Entry | None, problems: list[Diagnostic]) -> tuple[str, ...]:
    if entry is None:
        return ("input",)
    written = entry.value.items if isinstance(entry.value, Sequence) else [entry.value]
    names = [each for each in written if isinstance(each, Scalar)]
    if not written or len({name.text for name in names}) != len(written):
        message = "a block's `inputs` must be a list of different names"
        problems.append(Diagnostic("bad-structure", message, span=entry.span))
    for position, name in enumerate(names):
        if position or name.text != "input":
            check_name(name, problems)
    return tuple(name.text for name in names)


def read_inline(entry: Entry | None, problems: list[Diagnostic]) -> bool:
    """It decides the names of weights, so it is a plain flag and never an expression."""
    value = entry and isinstance(entry.value, Scalar) and read_word(entry.value.text)
    if entry and not isinstance(value, bool):
        problems.append(Diagnostic("bad-value", "`inline` must be true or false", span=entry.span))
    return value is True
