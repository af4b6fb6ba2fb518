"""A network as SVG: its layers in rows, then what is inside each kind of closed block."""

from collections import Counter, deque
from collections.abc import Sequence

from convspec.diagnostics import error
from convspec.diagnostics.wording import count, short_count, shortened
from convspec.graph import Graph, Node, Scope
from convspec.pictures import arrangement, captions
from convspec.pictures.arrangement import Drawing
from convspec.pictures.boxes import FONT, Extents
from convspec.pictures.markup import Markup, joined, svg, tag, text_width
from convspec.pictures.units import Unit, is_sound, units

MOST_INSETS = 8
_MOST_BOXES_TO_OPEN = 24
_PAGE, _MARGIN, _GAP, _PADDING, _HEADING = 920, 20, 18, 12, 28


def diagram(
    graph: Graph, depth: int | None = None, made_with: Sequence[str] = (), standalone: bool = True
) -> Markup:
    """At `depth` 1 every block is closed. By default they open while the network fits a row.
    `made_with` has the flags that changed the spec.
    One that is not `standalone` has no heading, and takes picture.css from its page."""
    if depth is not None and depth < 1:
        raise error("bad-value", f"the depth must be 1 or more, not {depth}")
    top = overview(graph, depth)
    extents = Extents.of(node for node in graph.nodes if not node.broken)
    insets = [_inset(scope, inside, extents) for scope, inside in _closed_blocks(graph, top)]
    rows = arrangement.rows(top, extents)
    if standalone:
        rows.insert(0, _heading(graph, made_with))
    shelves = _shelves(insets, max([_PAGE, *(each.width for each in rows)]))
    width = max([each.width for each in rows] + list(map(_length, shelves)), default=0)
    placed, y = [], float(_MARGIN)
    for row in rows:
        placed.append(_moved(row.content, _MARGIN, y))
        y += row.height + _GAP
    for shelf in shelves:
        x, height = float(_MARGIN), max(each.height for each in shelf)
        for inset in shelf:
            frame = tag("rect", width=inset.width, height=height, rx=8, class_="frame")
            placed.append(_moved(joined([frame, inset.content]), x, y))
            x += inset.width + _GAP
        y += height + _GAP
    title = f"The layers of {graph.name}"
    return svg(width + 2 * _MARGIN, y - _GAP + _MARGIN, title, placed, standalone)


def overview(graph: Graph, depth: int | None = None) -> list[Unit]:
    outputs: dict[Node, list[str]] = {}
    for name, node in graph.outputs.items():
        outputs.setdefault(node, []).append(name)
    found = units(graph.root, depth or 1, outputs)
    level = 1
    while not depth and any(unit.is_closed for unit in found) and level < 4:
        level += 1
        deeper = units(graph.root, level, outputs)
        columns = max(arrangement.columns_of(deeper).values(), default=0) + 1
        if columns > arrangement.MOST_COLUMNS or len(deeper) > _MOST_BOXES_TO_OPEN:
            break
        found = deeper
    return found


def _heading(graph: Graph, made_with: Sequence[str]) -> Drawing:
    name, facts = shortened(graph.name, 60), ""
    if graph.outputs and all(map(is_sound, graph.root.walk())):
        macs = short_count(graph.macs)
        facts = f"{count(graph.params, 'parameter')} · {macs} MACs"
    if made_with:
        facts += f" · made with {shortened(' '.join(made_with), 100)}"
    words = tag("tspan", name, class_="title"), tag("tspan", facts, dx=10)
    text = tag("text", words, y=14, class_="caption")
    return Drawing(text_width(name, 16) + 10 + text_width(facts, FONT), 14, text)


def _closed_blocks(graph: Graph, top: list[Unit]) -> list[tuple[Scope, list[Unit]]]:
    """One use of each kind of block that is drawn closed, here or in another such block."""
    opened: list[tuple[Scope, list[Unit]]] = []
    seen: set[object] = set()
    waiting, exits = deque([top]), _side_exits(graph)
    while waiting and len(opened) < MOST_INSETS:
        uses: dict[object, list[Scope]] = {}
        for scope in (each for unit in waiting.popleft() for each in unit.scopes if each.children):
            uses.setdefault(scope.kind if scope.is_block else scope.span, []).append(scope)
        for key in [key for key in uses if key not in seen]:
            seen.add(key)
            scope = _typical(uses[key], exits)
            leaving = exits.get(scope, {})
            if leaving and scope.output:
                leaving = {scope.output: ["output"]} | leaving
            inside = units(scope, 1, leaving)
            waiting.append(inside)
            # A block that is only copies of another has said so in its label.
            layers = [unit for unit in inside if unit.scopes]
            if not (len(layers) == 1 and layers[0].copies > 1 and layers[0].scopes[0].is_block):
                opened.append((scope, inside))
    return opened[:MOST_INSETS]


def _side_exits(graph: Graph) -> dict[Scope, dict[Node, list[str]]]:
    """For each block or list, the tensors that leave it other than as its output, with the first
    layer or output that takes each."""
    takers = [(node, name, graph.root) for name, node in graph.outputs.items()]
    takers += [(node, "", each.scope) for each in graph.nodes for node in each.operands]
    exits: dict[Scope, dict[Node, list[str]]] = {}
    for node, output_name, taker in takers:
        around = set(taker.lineage())
        for holder in node.scope.lineage():
            if holder not in around and holder.children and holder.output is not node:
                name = output_name or captions.taker_name(taker, holder)
                exits.setdefault(holder, {}).setdefault(node, [name])
    return exits


def _typical(uses: list[Scope], exits: dict[Scope, dict[Node, list[str]]]) -> Scope:
    """The use that shows most: the one at fault, or else with the most side exits, then with the
    most usual structure, then with a dilation."""
    structures = {scope: tuple(child.span for child in scope.children) for scope in uses}
    tally = Counter(structures.values())

    def merit(scope: Scope) -> tuple[int, ...]:
        dilated = captions.dilations([node for inner in scope.walk() for node in inner.nodes])
        side_exits = len(exits.get(scope, ()))
        return not is_sound(scope), side_exits, tally[structures[scope]], bool(dilated)

    return max(uses, key=merit)


def _inset(scope: Scope, inside: list[Unit], extents: Extents) -> Drawing:
    kind = shortened(scope.kind, 40)
    place = f"as in {captions.layer_name(shortened(scope.path, 40))}"
    words = tag("tspan", kind, class_="subtitle"), tag("tspan", place, dx=8)
    content = [tag("text", words, x=_PADDING, y=_PADDING + 10, class_="caption")]
    width, y = text_width(kind, 13) + 8 + text_width(place, FONT), float(_PADDING + _HEADING - _GAP)
    for row in arrangement.rows(inside, extents):
        content.append(_moved(row.content, _PADDING, y + _GAP))
        width, y = max(width, row.width), y + _GAP + row.height
    return Drawing(width + 2 * _PADDING, y + _PADDING, joined(content))


def _shelves(insets: list[Drawing], width: float) -> list[list[Drawing]]:
    shelves: list[list[Drawing]] = []
    for inset in insets:
        for shelf in shelves:
            if _length([*shelf, inset]) <= width:
                shelf.append(inset)
                break
        else:
            shelves.append([inset])
    return shelves


def _length(shelf: list[Drawing]) -> float:
    return sum(each.width + _GAP for each in shelf) - _GAP


def _moved(content: Markup, x: float, y: float) -> Markup:
    return tag("g", content, transform=f"translate({x:.0f} {y:.0f})")
