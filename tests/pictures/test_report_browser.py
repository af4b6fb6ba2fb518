"""Reports, diagrams and animations in headless Chromium."""

import pytest

import convspec
from convspec.pictures.animation import save
from tests.pictures.measuring import assert_connections_are_drawn, assert_fits
from tests.support import ZOO, example, network

pytestmark = pytest.mark.slow

# Each label against the picture's edge, the other labels, the boxes, and points along the lines.
COLLISIONS = """() => [...document.querySelectorAll("svg.convspec")].flatMap(svg => {
  const found = [], edge = svg.getBoundingClientRect();
  const measured = selector =>
    [...svg.querySelectorAll(selector)].map(each => [each, each.getBoundingClientRect()]);
  const meet = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const labels = measured("text"), others = [...labels, ...measured(".solid")];
  const points = [...svg.querySelectorAll(".line")].flatMap(line => {
    const matrix = line.getScreenCTM(), length = Math.ceil(line.getTotalLength() / 6);
    return Array.from({length}, (_, at) => line.getPointAtLength(6 * at).matrixTransform(matrix));
  });
  for (const [label, box] of labels) {
    const outside = box.left < edge.left || box.right > edge.right ||
      box.top < edge.top || box.bottom > edge.bottom;
    const covered = others.some(([other, place]) => other !== label && meet(box, place));
    const crossed = points.some(({x, y}) => meet(box, {left: x, right: x, top: y, bottom: y}));
    if (outside || covered || crossed) found.push(`${svg.ariaLabel}: ${label.textContent}`);
  }
  return found;
})"""


def shown_rows(page):
    return page.locator("tbody tr:visible").evaluate_all("rows => rows.map(r => r.dataset.layer)")


def test_no_label_in_the_zoo_is_overlapped(visit):
    nets = [example(name) for name in ZOO]
    pictures = {net.draw(depth=depth) for net in nets for depth in (None, 1, 2)}
    wide = {"name": "WM畳み込み" * 20, "channels": 1000, "kernel": 1}
    pictures.add(network([3, 8, 8], {"conv": wide}, "relu", {"max_pool": 2}, name="W" * 99).draw())
    assert visit("".join(pictures)).evaluate(COLLISIONS) == []


def test_every_connection_in_the_zoo_is_drawn_or_is_inside_a_box(visit):
    assert_connections_are_drawn(visit, None)


def test_overlaps_would_be_seen(visit):
    swollen = "<style>svg.convspec text { font-size: 18px }</style>"
    assert visit(example("lenet5").draw() + swollen).evaluate(COLLISIONS)


def test_folding(visit):
    page = visit(example("resnet50").report())
    page.click("text=Fold all")
    top = ["conv1", "bn1", "2", "3", "layer1", "layer2", "layer3", "layer4", "8", "9", "fc"]
    assert shown_rows(page) == top
    page.click('tr[data-layer="layer1"] .fold')
    assert shown_rows(page) == [*top[:5], "layer1.0", "layer1.1", "layer1.2", *top[5:]]
    page.press('tr[data-layer="layer1.1"] .fold', "Enter")
    assert "layer1.1.conv2" in shown_rows(page)
    page.click('tr[data-layer="layer1"] .fold')
    assert shown_rows(page) == top
    page.click("text=Open all")
    assert len(shown_rows(page)) == page.locator("tbody tr").count() > 170


def test_choosing_from_the_table_the_diagram_and_a_chart(visit):
    page = visit(example("resnet50").report())
    page.click('tr[data-layer="3"]')
    assert "floor((112 + 2×1 − 3) / 2) + 1 = 56" in page.inner_text("#detail")
    assert "max_pool" in page.inner_text(".listing .chosen")
    window = "document.querySelector('#detail .fleeting:nth-last-of-type(2)')"
    page.wait_for_function(f"() => getComputedStyle({window}).visibility === 'hidden'")
    page.evaluate("document.querySelector('#detail svg.convspec').setCurrentTime(4)")
    page.wait_for_function(f"() => getComputedStyle({window}).visibility === 'visible'")
    page.click('#diagram [data-layer="layer1.1.conv2"] .kind')
    assert "64×64×3×3 weights = 36,864" in page.inner_text("#detail")
    assert page.locator("tr.chosen:visible").get_attribute("data-layer") == "layer1.1.conv2"
    page.click('#costs [data-layer="fc"]')
    assert "1000×2048 weights + 1000 biases = 2,049,000" in page.inner_text("#detail")


def test_sorting_finds_the_costliest_layers(visit):
    net = example("resnet18")
    page, layers = visit(net.report()), net.summary().layers
    tree = shown_rows(page)
    page.click("th >> text=params")
    assert shown_rows(page) == [row.name for row in sorted(layers, key=lambda row: -row.params)]
    assert page.inner_text("tbody tr:visible .choose >> nth=0") == "layer4.0.conv2"
    page.click("th >> text=MACs")
    page.click("th >> text=MACs")
    assert shown_rows(page) == [row.name for row in sorted(layers, key=lambda row: row.macs)]
    page.click("th >> text=MACs")
    assert shown_rows(page) == tree
    page.click("th >> text=memory")
    page.click('#diagram [data-layer="layer3"] .kind')
    assert shown_rows(page) == tree


def test_arrow_keys_choose_and_fold(visit):
    page = visit(example("resnet18").report())
    page.click("text=Fold all")
    page.click('tr[data-layer="3"] >> text=max_pool')
    steps = [("Down", "layer1"), ("Right", "layer1"), ("Down", "layer1.0"), ("Left", "layer1")]
    for key, chosen in [*steps, ("Left", "layer1"), ("Down", "layer2"), ("Up", "layer1")]:
        page.keyboard.press(f"Arrow{key}")
        assert page.inner_text("#detail h3").split()[0] == chosen


def test_headers_and_names_stay_in_view_as_the_table_scrolls(visit):
    page = visit(example("resnet18").report())
    page.set_viewport_size({"width": 390, "height": 800})
    page.click("text=Open all")
    table = page.locator("#layers .scrolls")
    assert table.evaluate("each => (each.scrollTo(150, 500), each.scrollLeft * each.scrollTop)")
    edge = table.bounding_box()
    assert page.locator("th >> nth=4").bounding_box()["y"] == pytest.approx(edge["y"], abs=1)
    assert page.locator("td >> nth=0").bounding_box()["x"] == pytest.approx(edge["x"], abs=1)


@pytest.mark.parametrize("name", ["cifar10", "mobilenet_v2", "wavenet"])
def test_a_report_fits_the_window_and_its_bars_can_be_hit(visit, name):
    """Conformance has the rest of the zoo."""
    assert_fits(visit(example(name).report()))


def test_a_broken_spec_opens_at_its_fault(visit):
    page = visit(example("unet", input="3x200x200", check=False).report())
    assert page.locator("tr.fault.chosen").is_visible()
    assert "cannot concatenate 25×25 with 24×24" in page.inner_text("#detail")
    page = visit(convspec.load({"layers": "<b>"}, check=False).report())
    assert "error[" in page.inner_text("#source")


@pytest.mark.parametrize("name", ["densenet121", "text_cnn"])
def test_light_dark_wide_and_narrow(visit, name):
    page = visit(example(name).report())
    for scheme, width, paper in (("light", 1280, "255, 255, 255"), ("dark", 360, "13, 17, 23")):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == f"rgb({paper})"
        assert (
            page.evaluate("getComputedStyle(document.querySelector('.paper')).fill")
            == f"rgb({paper})"
        )


def test_markup_stays_text(visit):
    evil = "\"'></template></title></script><img src=x onerror=alert(1)>&amp;"
    spec = {
        "name": evil,
        "description": evil,
        "input": [1, 9, 9],
        "blocks": {
            evil: {"args": {"word": evil}, "layers": [{"max_pool": {"name": evil, "kernel": 2}}]}
        },
        "layers": [{evil: {"name": evil}}],
    }
    for html in (convspec.load(spec)._repr_html_(), convspec.load(spec).report()):
        page = visit(html)
        assert page.locator("img").count() == 0
        assert evil in page.inner_text("table")
    assert page.inner_text("h1") == page.inner_text("header p") == evil
    assert page.title().startswith(evil)
    page.click("tbody tr >> nth=0")
    assert page.inner_text("#detail h3") == f"{evil} {evil}"
    spec["layers"].append({"add": evil + "x"})
    page = visit(convspec.load(spec, check=False).report())
    assert page.locator("img").count() == 0
    assert "<img src=x" in page.inner_text("#source .notice.error")


def test_an_animation_shows_each_frame_in_turn(visit, tmp_path):
    save(convspec.calc("conv_transpose", "2x2", kernel=2), tmp_path / "out.svg")
    page = visit((tmp_path / "out.svg").read_text("utf-8"))
    assert page.evaluate(COLLISIONS) == []
    visible = """time => {
      const svg = document.querySelector("svg");
      svg.pauseAnimations();
      svg.setCurrentTime(time);
      return [".fleeting", ".lasting"].map(role => [...svg.querySelectorAll(role)].flatMap(
        (each, index) => getComputedStyle(each).visibility === "visible" ? [index] : []));
    }"""
    for frame in range(11):
        now = frame % 9
        assert page.evaluate(visible, 0.6 * frame + 0.3) == [[now], list(range(now + 1))]
