"""What the quick tests and conformance both ask of a page in the browser."""

from convspec.pictures.diagram import overview
from tests.support import ZOO, example

# For each picture, the two boxes that each line outside the frames touches, and its style.
LINES = """() => [...document.querySelectorAll("svg.convspec")].map(svg => {
  const rows = [...svg.children].filter(g => !g.querySelector(".frame"));
  return rows.flatMap(row => {
    const places = [...row.querySelectorAll(".unit")].map(
      box => [box, box.querySelector(".solid").getBBox()]);
    const touched = ({x, y}) => places.filter(([, at]) =>
      x > at.x - 9 && x < at.x + at.width + 9 && y > at.y - 9 && y < at.y + at.height + 9);
    return [...row.querySelectorAll(".line")].map(line => [0, line.getTotalLength()].map(
      along => touched(line.getPointAtLength(along)).map(([box]) => box.dataset.box).join()
    ).concat(line.classList[0]));
  });
})"""


def connections(graph, boxes):
    """From the graph alone: each pair of boxes that a tensor passes between, and how."""
    home = {node: index for index, box in enumerate(boxes) for node in box.nodes}
    for reader in graph.nodes:
        # An input's box stands for its normalisation too.
        for tensor in reader.inputs if reader.scope.kind != "input" else ():
            source, target = home[tensor], home[reader]
            if source != target:
                whole = "output" if tensor is boxes[source].output else "inside"
                yield source, target, whole if tensor in reader.operands else "size"


def assert_connections_are_drawn(visit, depth):
    """Every one in the zoo, unless it lies inside a box, and no other."""
    nets = [example(name) for name in ZOO]
    page = visit("".join(net.draw(depth=depth) for net in nets))
    for net, lines in zip(nets, page.evaluate(LINES), strict=True):
        boxes = overview(net.graph, depth)
        styles = {"flow": "output", "skip": "output"}
        drawn = {(int(start), int(end), styles.get(style, style)) for start, end, style in lines}
        drawn = {each for each in drawn if boxes[each[1]].family != "leaving"}
        wanted = set(connections(net.graph, boxes))
        # A size needs no line of its own beside one for the values.
        fed = {(source, target, "size") for source, target, takes in wanted if takes != "size"}
        assert drawn == wanted - fed, net.name


def assert_fits(page):
    """It is no wider than a phone or a laptop, and its bars are wide enough to hit."""
    narrowest = "bars => Math.min(...bars.map(bar => bar.offsetWidth))"
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        shown = page.locator(".bars span:visible")
        assert shown.count() and shown.evaluate_all(narrowest) >= 4
