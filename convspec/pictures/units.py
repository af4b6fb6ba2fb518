"""What a diagram shows as one box: a layer and the pointwise ones after it, a closed block, or a
run of copies."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from convspec.diagnostics.wording import per_axis_text, shape_text
from convspec.graph import Node, Scope, ops

MOST_BOXES = 200
_MOST_OPEN_COPIES = 4
_POINTWISE = (
    ops.Activation, ops.Affine, ops.BatchNorm, ops.ChannelScale, ops.Dropout, ops.GroupNorm,
    ops.LayerNorm, ops.LocalResponseNorm, ops.PRelu,
)  # fmt: skip
_FAMILIES = {
    "conv": (ops.Conv,),
    "grow": (ops.ConvTranspose, ops.Resize, ops.PixelShuffle),
    "pool": (ops.Pool, ops.AdaptivePool),
    "dense": (ops.Linear, ops.Embedding),
    "join": (ops.Elementwise, ops.Concat),
}


@dataclass(eq=False)
class Unit:
    """`output` is None at a fault. `scopes` is empty for a tensor that comes from outside."""

    kind: str
    family: str
    name: str
    output: Node | None
    scopes: list[Scope] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    then: list[str] = field(default_factory=list)
    copies: int = 1
    sources: "list[Unit]" = field(default_factory=list)
    #: The names of the network's outputs that it gives.
    gives: list[str] = field(default_factory=list)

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
    def spatial(self) -> list[int] | None:
        return [size.value for size in self.output.spatial] if self.output else None


def units(holder: Scope, depth: int, outputs: dict[str, Node]) -> list[Unit]:
    """The boxes inside `holder`, with blocks closed at `depth`, as far as the first fault."""
    found = _connected(holder, depth, outputs)
    found = _merged(found, _absorb_pointwise)
    found = _merged(found, _absorb_copy)
    if len(found) > MOST_BOXES:
        found = _without_middle(found)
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


def _connected(holder: Scope, depth: int, outputs: dict[str, Node]) -> list[Unit]:
    entering: list[Unit] = []
    owners: dict[Node, Unit] = {}

    def owner(node: Node) -> Unit:
        if node not in owners:
            given = dict(zip(holder.inputs, holder.input_names, strict=False))
            name = given.get(node, "input" if node in holder.inputs else node.scope.path)
            owners[node] = Unit(name, "input", "", node)
            entering.append(owners[node])
        return owners[node]

    for node in holder.inputs:
        owner(node)
    found = []
    for scope in _visible(holder, depth):
        unit = _unit(scope, holder)
        nodes = [node for inner in scope.walk() for node in inner.nodes]
        owners |= dict.fromkeys(nodes, unit)
        read = [source for node in nodes for source in node.operands] or scope.inputs
        unit.sources = [each for each in dict.fromkeys(map(owner, read)) if each is not unit]
        found.append(unit)
        if not unit.output:
            break
    for name, node in outputs.items():
        if node in owners:
            owners[node].gives.append(name)
    return entering + found


def _unit(scope: Scope, holder: Scope) -> Unit:
    name = scope.path.removeprefix(f"{holder.path}.") if holder.path else scope.path
    output = scope.output if is_sound(scope) else None
    unit = Unit(scope.kind, _family(scope), name, output, [scope])
    if scope.nodes:
        op = scope.nodes[0].op
        operands = len(scope.nodes[0].operands)
        unit.details = _details(op) + [f"of {operands:,}"] * (operands > 2)
        functions = [
            node.op.function for node in scope.nodes if isinstance(node.op, ops.Activation)
        ]
        if isinstance(op, ops.Activation):
            unit.kind = op.function
        else:
            unit.then += functions
    elif len(copies := _only_copies(scope)) > 1 and copies[0].is_block:
        unit.details = [f"{len(copies)} × {copies[0].kind}"]
    shared = scope.sharer and scope.sharer.shares
    if shared and (scope.children or any(node.op.parameters for node in scope.nodes)):
        unit.details.append(f"shares {shared.path}")
    if not output:
        unit.family = "fault"
    return unit


def _family(scope: Scope) -> str:
    """A block that pools or enlarges has the colour of the layer that does it."""
    if scope.children:
        inner = {
            _family(each) for each in scope.children if each.nodes and "global" not in each.kind
        }
        return next((family for family in ("grow", "pool") if family in inner), "block")
    op = scope.nodes[0].op if scope.nodes else None
    return next((key for key, kinds in _FAMILIES.items() if isinstance(op, kinds)), "other")


def _only_copies(scope: Scope) -> list[Scope]:
    """The children, if all are copies of one written layer."""
    if len(scope.children) == 1 and scope.children[0].is_copies:
        scope = scope.children[0]
    return scope.children if len({child.span for child in scope.children}) == 1 else []


def _details(op: ops.Op) -> list[str]:
    if not isinstance(op, ops.Windowed):
        return []
    kernel = shape_text(window.kernel for window in op.windows)
    lines = [kernel if len(op.windows) > 1 else f"kernel {kernel}"]
    for key in ("stride", "dilation"):
        values = [getattr(window, key) for window in op.windows]
        if max(values) > 1:
            lines.append(f"{key} {per_axis_text(values)}")
    if len(lines) > 1 and len(lines[0] + lines[1]) < 12:
        lines[:2] = [f"{lines[0]}, {lines[1]}"]
    if not isinstance(op, ops.Pool) and op.groups > 1:
        lines.append("depthwise" if op.weight.shape[1] == 1 else f"{op.groups} groups")
    return lines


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
        unit.sources = list(dict.fromkeys(homes[source] for source in unit.sources))
        homes[unit] = unit
        if len(unit.sources) != 1 or not unit.output:
            continue
        source = unit.sources[0]
        if (
            source.scopes
            and not source.gives
            and absorb(source, unit, readers[source], readers[unit])
        ):
            source.scopes += unit.scopes
            source.output, source.gives = unit.output, unit.gives
            homes[unit], readers[source] = source, readers[unit]
    return [unit for unit in found if homes[unit] is unit]


def _absorb_pointwise(source: Unit, unit: Unit, readers: set[Unit], _: set[Unit]) -> bool:
    nodes = unit.scopes[0].nodes
    if len(readers) > 1 or source.is_closed or not nodes:
        return False
    if not isinstance(nodes[0].op, _POINTWISE):
        return False
    source.then.append(unit.kind)
    return True


def _absorb_copy(source: Unit, unit: Unit, readers: set[Unit], next_readers: set[Unit]) -> bool:
    """Copies fold if they give one size, and no skip leaves from the middle of the run alone."""
    siblings = source.scopes[0].parent is unit.scopes[0].parent
    alike = (
        source.scopes[0].span == unit.scopes[0].span
        and (source.spatial, source.then, source.details) == (unit.spatial, unit.then, unit.details)
        and (siblings if unit.is_closed else _shape(source) == _shape(unit))
    )
    if not alike or len(readers) > len(next_readers) + 1 or not readers - {unit} <= next_readers:
        return False
    source.copies += 1
    if source.layer is not source.scopes[0]:
        source.name = source.name.rpartition(".")[0]
    return True


def _shape(unit: Unit) -> tuple[int, ...] | None:
    return unit.output.shape if unit.output else None


def _without_middle(found: list[Unit]) -> list[Unit]:
    kept = MOST_BOXES // 2
    middle = found[kept : 1 - kept]
    layers = sum(len(unit.scopes) for unit in middle)
    folded = Unit(f"{layers:,} more layers", "more", "", middle[-1].output)
    homes = dict.fromkeys(middle, folded)
    folded.sources = [source for unit in middle for source in unit.sources]
    found = [*found[:kept], folded, *found[1 - kept :]]
    for unit in found:
        sources = dict.fromkeys(homes.get(source, source) for source in unit.sources)
        unit.sources = [source for source in sources if source is not unit]
    return found
