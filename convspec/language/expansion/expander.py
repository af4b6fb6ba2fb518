"""Expanding lists of layers: their repeats, conditions, names and blocks."""

from collections import ChainMap
from typing import Any

from convspec.diagnostics import Call, error
from convspec.diagnostics.wording import past_limit, quoted
from convspec.graph import Scope
from convspec.graph.builder import check_shares_all
from convspec.language.expansion import references
from convspec.language.expansion.block_uses import (
    Sources,
    block_frame,
    warn_if_unnormalised,
    with_outputs,
)
from convspec.language.expansion.blocks import Block
from convspec.language.expansion.built_in import apply
from convspec.language.expansion.context import Context, Variables
from convspec.language.expansion.endings import Endings, never_reached
from convspec.language.expansion.items import Item
from convspec.language.expansion.names import Binding, Frame
from convspec.language.expansion.nesting import too_many_layers
from convspec.language.models import CommonOptions, Ending
from convspec.language.tree import to_data
from convspec.support import limits

_DEFAULT_PLACEMENT = CommonOptions.model_construct()
#: After a mistake, further copies would only repeat it.
_MOST_UNKNOWN_COPIES = 20
#: The options of a repeat as a whole, which are not read again for each copy.
_ONCE = ("repeat", "parallel")


class Expander:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.attempt = context.attempt
        self.endings = Endings()

    def expand_list(self, items: list[Item], frame: Frame) -> None:
        for item in items:
            variables = ChainMap(frame.variables_here(), frame.variables)
            start = frame.position
            if "repeat" in item.placement:
                self._expand_repeated(item, frame, variables)
            else:
                self._expand_copy(item, frame, variables)
            item.uses.append(frame.scope.children[start:])
            if self.endings.ending:
                break

    def _expand_repeated(self, item: Item, frame: Frame, variables: ChainMap[str, Any]) -> None:
        scope = _new_scope(item, frame, "repeat")
        once = {key: item.placement[key] for key in item.placement.keys() & {"name", *_ONCE}}
        if "name" in item.uses_index:
            del once["name"]
        placement = self.attempt(
            scope, CommonOptions.read, once, self.context.evaluator, variables, item.key
        )
        if placement is None:
            frame.certain, frame.previous = False, None
        elif not placement.repeat:
            self._expand_copy(item, frame, variables.new_child({"i": 0}), left_out=True)
        elif not placement.name:
            self._expand_copies(item, frame, placement, None)
        else:
            scope.place(placement.name)
            group = Frame(scope, None, {}, None, frame.depth)
            self._bind(frame, scope, Binding(frame.previous, scope, group.names))
            last = self._expand_copies(item, frame, placement, group)
            if scope.children:
                scope.inputs, scope.output = scope.children[0].inputs, frame.previous
                frame.append(scope)
                if _may_be_meant_as_branches(item, scope):
                    self.context.doubtful_chains.add(scope)
            else:
                frame.bind(scope.name, last)
            self.endings.placed(scope)
            if not group.certain:
                frame.bind(scope.name, Binding(None, None, None))

    def _expand_copies(
        self, item: Item, frame: Frame, whole: CommonOptions, group: Frame | None
    ) -> Binding:
        copies, before_all, last = whole.repeat or 0, frame.previous, frame.previous
        # The smallest copy so far shows early whether the rest can fit in the limit.
        cheapest, placed, unknown = limits.LAYERS, False, 0
        for index in range(copies):
            before = self.context.layers
            if whole.parallel:
                frame.previous = before_all
            variables = ChainMap({"i": index}, frame.variables_here(), frame.variables)
            chained = placed and not whole.parallel
            binding = self._expand_copy(item, frame, variables, group, chained)
            if not binding.left_out:
                placed, last = True, frame.previous
            frame.previous = last
            if group and placed:
                frame.bind(group.scope.name, Binding(last, group.scope, group.names))
            if self.endings.ending:
                break
            unknown = unknown + 1 if frame.previous is None else 0
            if unknown > _MOST_UNKNOWN_COPIES:
                (group or frame).certain = False
                break
            cheapest = min(cheapest, self.context.layers - before)
            if self.context.layers + cheapest * (copies - index - 1) > limits.LAYERS:
                raise too_many_layers(item)
        return binding

    def _expand_copy(
        self,
        item: Item,
        frame: Frame,
        variables: Variables,
        group: Frame | None = None,
        chained: bool = False,
        left_out: bool = False,
    ) -> Binding:
        """Place one copy. A `chained` one reads the copy before it, unless `from` uses `$i`."""
        self.context.layers += 1
        if self.context.layers > limits.LAYERS:
            raise too_many_layers(item)
        holder = group or frame
        scope = _new_scope(item, holder, item.kind)
        placement = (
            self.attempt(scope, self._placement, item, variables)
            if item.placement
            else _DEFAULT_PLACEMENT
        )
        holder.certain &= placement is not None
        placed = placement or _DEFAULT_PLACEMENT
        scope.place((not group and placed.name) or str(holder.position))
        scope.allow += placed.allow
        chained &= "from" not in item.uses_index
        if left_out or not placed.when:
            path = placed.source[0] if placed.source and not chained else "previous"
            found = self.attempt(scope, references.find, frame, item, "from", path)
            binding = Binding(found[0].tensor if found else None, None, {}, True, placed.otherwise)
            if placed.name and not group:
                self._bind(frame, scope, binding)
                self.endings.placed(scope)
            return binding
        sources = self.attempt(scope, references.sources, frame, item, placed.source, chained)
        if placed.share:
            scope.shares = self.attempt(scope, references.shared, frame, item, placed.share)
        binding = self._place(item, frame, scope, variables, sources if placement else None)
        if scope.shares and binding.tensor:
            self.attempt(scope, check_shares_all, scope, scope.shares)
        # An included spec's are facts about its own input and vars.
        if placed.expect and scope.span.source is self.context.document.start.source:
            self.context.expected.append((scope, placed.expect))
        scope.output = frame.previous = binding.tensor
        if not item.inline:
            holder.append(scope)
            self._bind(holder, scope, binding)
            self.endings.placed(scope)
        return binding

    def _placement(self, item: Item, variables: Variables) -> CommonOptions:
        entries = {key: entry for key, entry in item.placement.items() if key not in _ONCE}
        return self.context.validate(CommonOptions, entries, item, variables, True)

    def _bind(self, frame: Frame, scope: Scope, binding: Binding) -> None:
        """Layers may have one name as long as `when` leaves all but one out."""
        earlier = frame.home.names.get(scope.name)
        if earlier and not earlier.left_out and not binding.left_out:
            is_input = earlier.scope is None or earlier.scope.kind == "input"
            first = (
                f"line {earlier.scope.span.line}" if earlier.scope and not is_input else "an input"
            )
            message = f"the name {quoted(scope.name)} is already taken, by {first}"
            self.context.record(
                scope,
                error("duplicate-name", message, "names are unique in their list", option="name"),
            )
        elif not earlier or not binding.left_out:
            frame.bind(scope.name, binding)

    def _place(
        self, item: Item, frame: Frame, scope: Scope, variables: Variables, sources: Sources
    ) -> Binding:
        source = sources[0] if sources else None
        scope.inputs = tuple(filter(None, sources or ()))
        if item.block:
            inner = block_frame(self.context, item, item.block, frame, scope, variables, sources)
            if item.block.is_spec and item.block.complete:
                return self._enter_spec(item, item.block, frame, inner, variables)
            return self._enter(
                item, item.block.items if item.block.complete else None, frame, inner
            )
        if item.children is not None:
            visible = (
                {**frame.variables, "i": variables["i"]} if "i" in variables else frame.variables
            )
            inner = Frame(scope, source if item.complete else None, visible, frame, frame.depth + 1)
            return self._enter(item, item.children, frame, inner)
        if not item.layer:
            return Binding(None, scope, None)
        layer = self.attempt(
            scope, self.context.validate, item.layer, item.options, item, variables, item.complete
        )
        tensor = (
            self.attempt(scope, apply, self.context, layer, item, frame, scope, source)
            if layer
            else None
        )
        return Binding(tensor, scope, {})

    def _enter(self, item: Item, items: list[Item] | None, frame: Frame, inner: Frame) -> Binding:
        scope = inner.scope
        if inner.depth > limits.LAYER_NESTING:
            raise past_limit("the nesting of layers", limits.LAYER_NESTING, scope.span)
        if item.inline:
            calls = (Call(item.kind, scope.span),) if scope.is_block else ()
            inner.splice_into(frame, calls, scope.allow)
        if items is None:
            return Binding(None, scope, None)
        self.expand_list(items, inner)
        frame.certain &= inner.certain or not item.inline
        return Binding(inner.previous, scope, inner.names if inner.certain else None)

    def _enter_spec(
        self, item: Item, block: Block, frame: Frame, inner: Frame, variables: Variables
    ) -> Binding:
        scope, until = inner.scope, None
        warn_if_unnormalised(self.context, block, scope)
        if item.until:
            entries = {"until": item.until}
            ending = self.attempt(
                scope, self.context.validate, Ending, entries, item, variables, True
            )
            if not ending or not ending.until:
                return Binding(None, scope, None)
            until = ending.until
            self.endings.begin(scope, until)
        self.context.variables_of[block.home] = {
            name: inner.variables[name] for name in block.home.variables
        }
        binding = self._enter(item, block.items, frame, inner)
        del self.context.variables_of[block.home]
        if until and item.until and not self.endings.end(scope, until):
            if inner.certain:
                self.context.record(scope, never_reached(scope, until).at(item.until.span))
            return Binding(None, scope, None)
        return binding if scope.ends_early else with_outputs(self.context, binding, block, inner)


def _may_be_meant_as_branches(item: Item, copies: Scope) -> bool:
    """Whether `from` reads as if it fed every copy, though it feeds only the first."""
    source = item.placement.get("from")
    if not source or "from" in item.uses_index or "parallel" in item.placement:
        return False
    # A block with several inputs has to list them, and `previous` is how it asks for a chain.
    paths = to_data(source.value)
    return len(copies.children) > 1 and not (isinstance(paths, list) and paths[:1] == ["previous"])


def _new_scope(item: Item, frame: Frame, kind: str) -> Scope:
    scope = Scope(
        "", "", kind, item.key.span, frame.scope, item.block is not None and kind == item.kind
    )
    scope.option_spans, scope.inlined_from, scope.allow = (
        item.spans,
        frame.inlined_from,
        frame.allow,
    )
    return scope
