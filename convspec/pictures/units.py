"""What a diagram shows as one box: a layer with the norms and activations after it, a closed block,
or a run of copies. Links join the boxes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from convspec.diagnostics.wording import shortened
from convspec.graph import Node, Scope
from convspec.pictures import captions

MOST_BOXES = 200
_MOST_OPEN_COPIES = 4
_LONGEST_NAME = 22


class Link(NamedTuple):
    """What a box takes from another: its `output`, tensors from `inside` it, or only a `size`."""

    source: "Unit"
    takes: Literal["output", "inside", "size"]


@dataclass(eq=False)
class Unit:
    """`output` is None at a fault. `scopes` is empty for a tensor that enters or leaves."""

    kind: str
    family: str
    name: str
    output: Node | None
    scopes: list[Scope] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    #: Each tensor that it takes, and whether it reads the values or only the size.
    reads: dict[Node, bool] = field(default_factory=dict)
    links: dict[Link, list[Node]] = field(default_factory=dict)
    details: list[str] = field(default_factory=list)
    then: list[str] = field(default_factory=list)
    copies: int = 1
    #: Its place in the picture, which the box that continues it on the next row has too.
    number: int = 0
    #: The names of the network's outputs that its own output is.
    gives: list[str] = field(default_factory=list)

    @property
    def sources(self) -> "list[Unit]":
        return list(dict.fromkeys(link.source for link in self.links))

    @property
    def is_closed(self) -> bool:
        return bool(self.scopes and self.scopes[0].children)

    @property
    def layer(self) -> Scope | None:
        """The first layer in it, or the repeated layer whose every copy it holds."""
        first = self.scopes[0] if self.scopes else None
        parent = first and first.parent
        whole = parent and parent.is_copies and len(parent.children) == self.copies
        return parent if whole else first

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self.output.shape if self.output else None

    @property
    def spatial(self) -> tuple[int, ...] | None:
        return self.output.spatial_shape if self.output else None

    def take_in(self, other: "Unit") -> None:
        self.nodes += other.nodes
        self.output, self.gives = other.output, other.gives
        for node, by_value in other.reads.items():
            self.reads[node] = by_value or self.reads.get(node, False)


def units(holder: Scope, depth: int, leaving: Mapping[Node, list[str]]) -> list[Unit]:
    """The boxes inside `holder`, with blocks closed at `depth`, as far as the first fault.
    `leaving` has the tensors that go out of it, each with the names of where it goes."""
    found = _linked(_boxes(holder, depth, leaving))
    found = _merged(found, _absorb_follower)
    found = _merged(found, _absorb_copy)
    if len(found) > MOST_BOXES:
        found = _without_middle(found)
    for number, unit in enumerate(found):
        unit.number = number
    return found


def is_sound(scope: Scope) -> bool:
    return scope.output is not None and not scope.output.broken


def _visible(holder: Scope, depth: int) -> Iterator[Scope]:
    """A sequence costs no depth, unless there are many copies of it."""
    copies = Counter(child.span for child in holder.children)
    for child in holder.children:
        is_list = child.kind == "sequence" and not child.is_block
        if child.is_copies or (is_list and copies[child.span] <= _MOST_OPEN_COPIES):
            yield from _visible(child, depth)
        elif child.children and depth > 1:
            yield from _visible(child, depth - 1)
        elif child.children or child.nodes or not is_sound(child):
            yield child


def _boxes(holder: Scope, depth: int, leaving: Mapping[Node, list[str]]) -> list[Unit]:
    """A box for each tensor that enters, for each visible layer, and for each tensor that leaves
    without being the output of a box in the overview."""
    layers = []
    for scope in _visible(holder, depth):
        layers.append(_unit(scope, holder))
        if not layers[-1].output:
            break
    made = {node for unit in layers for node in unit.nodes}
    read = [node for unit in layers for node in unit.reads if node not in made]
    given = dict(zip(holder.inputs, holder.input_names, strict=False))
    found = []
    for node in dict.fromkeys([*holder.inputs, *read]):
        name = given.get(node, "input" if node in holder.inputs else node.scope.path)
        found.append(Unit(name, "fault" if node.broken else "input", "", node, nodes=[node]))
    found += layers
    by_output = {unit.output: unit for unit in reversed(found)}
    for node, names in leaving.items():
        if node in by_output and not holder.parent:
            by_output[node].gives += names
        elif node in made and not node.broken:
            kinds = [f"→ {shortened(name, _LONGEST_NAME)}" for name in names]
            found += [Unit(kind, "leaving", "", node, reads={node: True}) for kind in kinds]
    return found


def _unit(scope: Scope, holder: Scope) -> Unit:
    name = scope.path.removeprefix(f"{holder.path}.") if holder.path else scope.path
    output = scope.output if is_sound(scope) else None
    nodes = [node for inner in scope.walk() for node in inner.nodes]
    unit = Unit(captions.kind(scope), captions.family(scope), name, output, [scope], nodes)
    unit.details, unit.then = captions.details(scope), captions.activations(scope)
    unit.reads = {source: False for node in nodes for source in node.inputs}
    unit.reads |= {source: True for node in nodes for source in node.operands}
    if not output:
        unit.family = "fault"
        unit.reads = unit.reads or dict.fromkeys(scope.inputs, True)
    return unit


def _linked(found: list[Unit]) -> list[Unit]:
    owners = {node: unit for unit in found for node in unit.nodes}
    for unit in found:
        unit.links = {}
        fed_by = {owners[node] for node, by_value in unit.reads.items() if by_value}
        for node, by_value in unit.reads.items():
            source = owners[node]
            if source is unit:
                continue
            if by_value:
                link = Link(source, "output" if node is source.output else "inside")
                unit.links.setdefault(link, []).append(node)
            elif source not in fed_by:
                unit.links.setdefault(Link(source, "size"), []).append(node)
    return found


def _merged(
    found: list[Unit], absorb: Callable[[Unit, Unit, set[Unit], set[Unit]], bool]
) -> list[Unit]:
    """Offers each unit to its only source, along with the readers of both."""
    readers: dict[Unit, set[Unit]] = {unit: set() for unit in found}
    for unit in found:
        for source in unit.sources:
            readers[source].add(unit)
    homes: dict[Unit, Unit] = {}
    for unit in found:
        homes[unit] = unit
        sources = {homes[source] for source in unit.sources}
        if len(sources) != 1 or not unit.output or not unit.scopes:
            continue
        (source,) = sources
        may_grow = source.scopes and not source.gives
        if may_grow and absorb(source, unit, readers[source], readers[unit]):
            source.take_in(unit)
            source.scopes += unit.scopes
            homes[unit], readers[source] = source, readers[unit]
    return _linked([unit for unit in found if homes[unit] is unit])


def _absorb_follower(source: Unit, unit: Unit, readers: set[Unit], _: set[Unit]) -> bool:
    """A norm or an activation is listed under the layer whose only reader it is."""
    nodes = unit.scopes[0].nodes
    if len(readers) > 1 or source.is_closed or not nodes:
        return False
    if nodes[0].op.family not in ("activation", "normalization"):
        return False
    source.then += [unit.kind, *unit.then]
    return True


def _absorb_copy(source: Unit, unit: Unit, readers: set[Unit], next_readers: set[Unit]) -> bool:
    """Copies fold if they give one size, and no skip leaves from the middle of the run alone."""
    siblings = source.scopes[0].parent is unit.scopes[0].parent
    alike = (
        source.scopes[0].span == unit.scopes[0].span
        and (source.spatial, source.then, source.details) == (unit.spatial, unit.then, unit.details)
        and (siblings if unit.is_closed else source.shape == unit.shape)
    )
    if not alike or len(readers) > len(next_readers) + 1 or not readers - {unit} <= next_readers:
        return False
    source.copies += 1
    if source.layer is not source.scopes[0]:
        source.name = source.name.rpartition(".")[0]
    return True


def _without_middle(found: list[Unit]) -> list[Unit]:
    kept = MOST_BOXES // 2
    middle = found[kept : 1 - kept]
    layers = sum(len(unit.scopes) for unit in middle)
    folded = Unit(f"{layers:,} more layers", "more", "", None)
    for unit in middle:
        folded.take_in(unit)
    return _linked([*found[:kept], folded, *found[1 - kept :]])
