"""Refusing blocks that call themselves, or that multiply past the limits, before expanding any."""

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import past_limit
from convspec.language.expansion.blocks import Block
from convspec.language.expansion.items import Item, ItemReader
from convspec.language.tree import Scalar
from convspec.language.values import mentions
from convspec.support import limits


def check_nesting(reader: ItemReader) -> None:
    counts: dict[Block, int] = {}

    def block_count(block: Block, item: Item | None, callers: tuple[Block, ...]) -> int:
        span = item.key.span if item else None
        if block in callers:
            chain = " → ".join(each.name for each in (*callers[callers.index(block) :], block))
            help = (
                "a block shadows the built-in kind of the same name" if len(callers) == 1 else None
            )
            message = f"the block `{block.name}` calls itself: {chain}"
            raise error(
                "recursive-block",
                message,
                f"use `repeat` for copies; {help}" if help else "use `repeat` for copies",
                span,
            )
        if len(callers) > limits.LAYER_NESTING:
            raise past_limit("the nesting of blocks", limits.LAYER_NESTING, span)
        if block not in counts:
            counts[block] = least_count(block.items, (*callers, block))
        return counts[block]

    def least_count(items: list[Item], callers: tuple[Block, ...]) -> int:
        total = 0
        for item in items:
            inside = least_count(item.children or [], callers)
            if item.block:
                inside = block_count(item.block, item, callers)
            total += _least_copies(item) * (1 + inside)
            if total > limits.LAYERS and not callers:
                raise too_many_layers(item)
        return total

    least_count(reader.layers, ())
    for block in reader.blocks.values():
        block_count(block, None, ())


def too_many_layers(item: Item) -> SpecError:
    span = item.spans.get("repeat", item.key.span)
    return past_limit("the number of layers, once expanded,", limits.LAYERS, span)


def _least_copies(item: Item) -> int:
    if "when" in item.placement or item.until:
        return 0
    if "repeat" not in item.placement:
        return 1
    written = item.placement["repeat"].value
    plain = isinstance(written, Scalar) and not mentions(written) and written.text[:20].isdecimal()
    return int(written.text[:20]) if plain and isinstance(written, Scalar) else 0
