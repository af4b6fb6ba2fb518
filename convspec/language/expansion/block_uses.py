"""One use of a block: what goes in, and what an included spec gives out."""

from collections import ChainMap

from convspec.diagnostics import Diagnostic, SpecError
from convspec.diagnostics.wording import quoted
from convspec.graph import Node, Scope, ops
from convspec.language.expansion import references
from convspec.language.expansion.blocks import Block
from convspec.language.expansion.context import Context, Variables
from convspec.language.expansion.items import Item
from convspec.language.expansion.names import Binding, Frame
from convspec.language.expressions import UNKNOWN, UnknownError
from convspec.language.options import missing_option
from convspec.language.values import evaluate_variable

#: The tensors that a layer reads. A mistake leaves one of them, or the whole list, unknown.
Sources = list[Node | None] | None


def block_frame(
    context: Context,
    item: Item,
    block: Block,
    frame: Frame,
    scope: Scope,
    variables: Variables,
    sources: Sources,
) -> Frame:
    """The list inside one use of a block, which sees its inputs, its args and the vars."""
    tensors = sources if sources and item.complete else [None] * max(len(block.inputs), 1)
    in_force = context.variables_of.get(block.home, block.home.variables)
    inner = Frame(scope, tensors[0], dict(in_force), None, frame.depth + 1)
    context.evaluator.spend(len(inner.variables) // 50)
    inner.names |= {
        name: Binding(each, None, {}) for name, each in zip(block.inputs, tensors, strict=False)
    }
    scope.input_names = block.inputs
    inner.describe_inputs()

    defaults = block.args
    if block.is_spec:
        # A var that cannot be an arg, for its name, may still depend on one that is.
        defaults = {key.text: value for key, value in block.home.variable_entries}

    def read(name: str) -> None:
        if name in item.options:
            tree, visible = item.options[name].value, variables
        elif not item.complete:
            # A misspelt key may have been meant for this arg, so its default cannot be trusted.
            raise UnknownError
        elif default := defaults[name]:
            tree, visible = default, ChainMap(inner.variables_here(), inner.variables)
        else:
            raise SpecError([missing_option(item.key, name)])
        scope.options[name] = evaluate_variable(tree, context.evaluator, visible)

    for name in defaults:
        context.attempt(scope, read, name)
        inner.variables[name] = scope.options.get(name, UNKNOWN)
    return inner


def with_outputs(context: Context, binding: Binding, block: Block, inner: Frame) -> Binding:
    """A spec's outputs can be read by name, and if it has only one, that is its result."""
    header, found = block.home.header, []
    for name, output in (header and header.outputs) or ():
        span = block.home.entries["outputs"].span
        layer = context.attempt(inner.scope, references.find_at, inner, output.source or name, span)
        found.append(layer or Binding(None, None, None))
        inner.names.setdefault(name, found[-1]._replace(scope=None))
    return binding._replace(tensor=found[0].tensor) if len(found) == 1 else binding


def warn_if_unnormalised(context: Context, block: Block, use: Scope) -> None:
    """An included spec's `mean` and `std` are not applied, and its weights may count on them."""
    for source, (options, _, _) in zip(use.inputs, block.home.inputs.values(), strict=False):
        stated = options.model_fields_set & {"mean", "std"} if options else ()
        if not options or not stated or not isinstance(source.op, ops.Input):
            continue
        if source.shape[0] == options.shape[0].size:
            keys = ", ".join(f"{key}: {list(getattr(options, key))}" for key in sorted(stated))
            message = f"{quoted(use.kind)} was written for normalised input, and gets it as it is"
            help = (
                f"an included spec's `mean` and `std` are not applied: give this spec's input "
                f"`{keys}`\nif it is meant, add `allow: unnormalised-input` here"
            )
            context.warn(use, Diagnostic("unnormalised-input", message, help))
