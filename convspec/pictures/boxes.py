"""A unit as a box whose sides show its tensor's shape, with its label underneath."""

from collections.abc import Iterable
from typing import NamedTuple

from convspec.diagnostics.wording import shape_text, shortened
from convspec.graph import Node
from convspec.pictures import captions
from convspec.pictures.markup import Markup, path, tag, text_width
from convspec.pictures.units import Unit

FONT, LINE = 12, 15
_LONGEST_LABEL = 24
_COPY_STEP = 5


class Extents(NamedTuple):
    """The largest of each kind of axis in a picture. Sides grow as a root of their share."""

    channels: int
    #: By the number of spatial axes, so that a long flattened axis does not dwarf every map.
    sizes: dict[int, int]
    flat: int

    @classmethod
    def of(cls, nodes: Iterable[Node]) -> "Extents":
        channels, flat = 64, 64
        sizes: dict[int, int] = {}
        for node in nodes:
            if node.spatial:
                channels = max(channels, _channels(node))
                rank = len(node.spatial)
                sizes[rank] = max(sizes.get(rank, 1), *node.spatial_shape)
            else:
                flat = max(flat, node.size)
        return cls(channels, sizes, flat)


class Box:
    """The front face is channels wide and as tall as the tensor; the width recedes."""

    def __init__(self, unit: Unit, extents: Extents) -> None:
        self.unit = unit
        self.lines = _label(unit)
        self.copies = min(unit.copies, 3)
        self.front, self.tall, self.deep = _sides(unit.output, extents)
        self.width = self.copies * (self.front + _COPY_STEP) - _COPY_STEP + self.deep
        self.height = self.tall + self.deep
        self.room = max(self.width + 16, *(text_width(text, FONT) for text, _ in self.lines))
        #: Its centre, and the top of its label, once it is placed.
        self.x = self.y = self.label_top = 0.0

    @property
    def left(self) -> float:
        return self.x - self.width / 2

    @property
    def right(self) -> float:
        return self.x + self.width / 2

    @property
    def top(self) -> float:
        return self.y - self.height / 2

    def draw(self) -> Markup:
        unit, solids = self.unit, []
        front, tall, deep = self.front, self.tall, self.deep
        for copy in range(self.copies):
            corner = "M", self.left + copy * (front + _COPY_STEP), self.top + deep
            lid = "l", deep, -deep, "h", front, "l", -deep, deep, "z"
            side = "m", front, 0, "l", deep, -deep, "v", tall, "l", -deep, deep, "z"
            solids.append(path(*corner, "h", front, "v", tall, "h", -front, "z"))
            for style, face in (("lid", lid), ("side", side)) if deep else ():
                solids += [path(*corner, *face), path(*corner, *face, class_=style)]
        texts = [
            tag("text", text, x=self.x, y=self.label_top + FONT + index * LINE, class_=style)
            for index, (text, style) in enumerate(self.lines)
        ]
        layer = unit.layer.path if unit.layer else None
        return tag(
            "g",
            tag("title", layer) if layer else None,
            tag("g", solids, class_="solid"),
            texts,
            class_=f"unit {unit.family}",
            data_layer=layer,
            data_box=unit.number,
        )


def _channels(node: Node) -> int:
    return 1 if node.dtype == "int64" else node.shape[0]


def _sides(node: Node | None, extents: Extents) -> tuple[float, float, float]:
    def grown(value: int, most: int, least: float, range_: float, power: float) -> float:
        return least + range_ * float(min(value / most, 1) ** power)

    if node is None:
        return 26, 36, 0
    if not node.spatial:
        return 7, grown(node.size, extents.flat, 6, 56, 0.45), 0
    largest = extents.sizes.get(len(node.spatial), 1)
    sides = [grown(size, largest, 3, 71, 0.55) for size in node.spatial_shape]
    front = grown(_channels(node), extents.channels, 2, 34, 0.55)
    return (front, sides[0], 0) if len(sides) == 1 else (front, sides[-2], 0.4 * sides[-1])


def _label(unit: Unit) -> list[tuple[str, str]]:
    kind = shortened(unit.kind, _LONGEST_LABEL)
    if unit.copies > 1:
        kind += f" ×{unit.copies:,}"
    lines = [(shape_text(unit.shape) if unit.shape else "error", "shape"), (kind, "kind")]
    then = unit.then if len(unit.then) < 4 else [*unit.then[:2], f"{len(unit.then) - 2:,} more"]
    dilations = captions.dilations(unit.nodes) if unit.is_closed else []
    notes = [*unit.details, *dilations, *(f"+ {each}" for each in then)]
    lines += [(shortened(text, _LONGEST_LABEL), "note") for text in notes]
    taken = [
        captions.paths_of(nodes, link.source.copies)
        for link, nodes in unit.links.items()
        if link.takes == "inside"
    ]
    lines += [(f"← {shortened(text, _LONGEST_LABEL)}", "taken") for text in taken[:4]]
    parts = unit.name.split(".")
    if not all(map(str.isdigit, parts)) and unit.name not in ("", unit.kind, *unit.gives):
        # The end of a path says the most, as long as it has a word in it.
        while parts[0].isdigit() or (
            len(".".join(parts)) > 14 and not all(map(str.isdigit, parts[1:]))
        ):
            del parts[0]
        lines.append((shortened(".".join(parts), _LONGEST_LABEL), "name"))
    named = [name for name in unit.gives[:3] if name != "output"]
    return lines + [(f"→ {shortened(name, _LONGEST_LABEL)}", "kind") for name in named]
