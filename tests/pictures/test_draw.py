"""What a diagram shows. How it looks in a browser is in test_report_browser.py."""

from xml.etree import ElementTree

import pytest

import convspec
from convspec.pictures.diagram import overview
from convspec.pictures.units import MOST_BOXES
from tests.support import EXAMPLES, ROOT, ZOO, errors_of, example, network

SVG = "{http://www.w3.org/2000/svg}"


def labels(svg):
    groups = ElementTree.fromstring(svg).iter(f"{SVG}g")
    units = [each for each in groups if each.get("class", "").startswith("unit")]
    return [[text.text for text in unit.iter(f"{SVG}text")] for unit in units]


def arcs(svg):
    return svg.count('class="skip line"')


def test_lenet():
    assert labels(example("lenet5").draw()) == [
        ["1×32×32", "input"],
        ["6×28×28", "conv", "5×5", "+ tanh", "c1"],
        ["6×14×14", "avg_pool", "2×2, stride 2", "s2"],
        ["16×10×10", "conv", "5×5", "+ tanh", "c3"],
        ["16×5×5", "avg_pool", "2×2, stride 2", "s4"],
        ["120×1×1", "conv", "5×5", "+ tanh", "c5"],
        ["120", "flatten"],
        ["84", "linear", "+ tanh", "f6"],
        ["10", "linear", "scores"],
    ]


def test_repeats_fold_and_one_is_shown_open():
    svg = example("resnet50").draw()
    assert [label for label in labels(svg) if label[1].startswith("bottleneck")] == [
        ["256×56×56", "bottleneck ×3", "layer1"],
        ["512×28×28", "bottleneck ×4", "layer2"],
        ["1024×14×14", "bottleneck ×6", "layer3"],
        ["2048×7×7", "bottleneck ×3", "layer4"],
    ]
    assert [label[1] for label in labels(svg)[-5:]] == ["input", "conv", "conv", "conv", "add"]
    assert arcs(svg) == 1


def test_depth_opens_blocks():
    svg = example("resnet50").draw(depth=2)
    kinds = [label[1] for label in labels(svg)]
    assert (kinds.count("conv"), kinds.count("add"), arcs(svg)) == (53, 16, 12)
    assert errors_of(example("lenet5").draw, depth=0)[0].code == "bad-value"


def test_skips_join_the_right_layers():
    skips = {
        unit.name: [source.name for source in unit.sources]
        for unit in overview(example("unet").graph)
        if len(unit.sources) > 1
    }
    assert skips == {
        "2": ["encoder.3", "encoder.2"],
        "3": ["2", "encoder.1"],
        "4": ["3", "encoder.0"],
        "5": ["4", "stem"],
    }
    assert arcs(example("unet").draw()) == 4


def test_a_run_is_cut_where_a_skip_leaves_it():
    conv = {"name": "run", "repeat": 5, "channels": 4, "kernel": 1, "activation": "relu"}
    svg = network([4, 8, 8], {"conv": conv}, {"add": "run.1"}).draw()
    assert [label[1] for label in labels(svg)] == ["input", "conv ×2", "conv ×3", "add"]
    assert arcs(svg) == 1


def test_what_is_read_from_inside_a_folded_run_is_an_arc_with_its_name():
    svg = example("wavenet").draw()
    boxes = {label[1]: label for label in reversed(labels(svg))}
    assert svg.count('class="inside line"') == 1
    assert "← stack.*.skip" in boxes["add"]
    assert "dilation 1 to 512" in boxes["gated ×20"]
    # In the block, the skip convolution leads somewhere, and the dilation shows.
    assert boxes["→ add (layer 2)"][0] == "128×4096" and boxes["→ output"][0] == "64×4096"
    assert any("dilation 2" in label for label in labels(svg))


BLOCK = {"pair": {"layers": [{"max_pool": {"name": "half", "kernel": 2}}, {"upsample": 2}]}}


@pytest.mark.parametrize(
    ("layers", "outputs", "taken"),
    [
        ([{"max_pool": {"name": "a", "repeat": 4, "kernel": 1}}, {"add": "a.*"}], None, "a.*"),
        ([{"pair": {"name": "a"}}, {"relu": {"from": "a.half"}}], None, "a.half"),
        ([{"pair": {"name": "a", "repeat": 2}}, {"relu": {"from": "a.1.half"}}], None, "a.1.half"),
        ([{"pair": {"name": "a"}}], ["a", "a.half"], "a.half"),
    ],
)
def test_a_tensor_from_inside_any_closed_box_is_named(layers, outputs, taken):
    svg = network([1, 8], *layers, blocks=BLOCK, outputs=outputs).draw(depth=1)
    assert svg.count('class="inside line"') == 1
    assert any(f"← {taken}" in label for label in labels(svg))


def test_an_encoders_skips_are_named_at_both_ends():
    drawn = labels(example("unet_resnet18").draw())
    assert any("← encoder.layer3" in label for label in drawn)
    assert ["256×16×16", "→ decoder.blocks.0"] in drawn


def test_a_size_that_is_borrowed_is_a_dotted_line():
    svg = network([1, 9], {"max_pool": 2}, {"upsample": {"like": "input"}}).draw()
    assert svg.count('class="size line"') == 1


def test_a_diagram_says_what_overrode_its_spec():
    net = example("unet", vars={"width": 8}, input=[1, 32, 32])
    assert "made with --set width=8 --input 1x32x32" in net.draw()
    assert "made with --set width=8" in net._repr_html_()
    assert "made with" not in example("unet").draw()


def test_an_activation_stays_apart_when_its_input_is_read_again():
    conv = {"conv": {"name": "c", "channels": 4, "kernel": 1}}
    svg = network([4, 8, 8], conv, "relu", {"add": "c"}).draw()
    assert [label[1] for label in labels(svg)] == ["input", "conv", "relu", "add"]


@pytest.mark.parametrize("name", ZOO)
def test_every_layer_is_in_exactly_one_box(name):
    net = example(name)
    for depth in (None, 1, 2):
        units = overview(net.graph, depth)
        scopes = [inner for unit in units for scope in unit.scopes for inner in scope.walk()]
        drawn = [scope.path for scope in scopes if scope.nodes]
        assert sorted(drawn) == sorted(row.name for row in net.summary().layers)


def test_a_long_network_folds_its_middle():
    layers = [
        {"linear": {"features": 2 + index % 2, "activation": "relu"}} for index in range(1000)
    ]
    kinds = [label[1] for label in labels(network([2], *layers).draw()) if label[1] != "continued"]
    assert len(kinds) == MOST_BOXES
    assert f"{1000 - kinds.count('linear')} more layers" in kinds


def test_a_network_with_no_layers_to_draw():
    assert labels(network([3, 4, 4], {"relu": {"when": False}}).draw()) == [["3×4×4", "input"]]


def test_markup_and_control_characters_stay_text():
    name = '<a href="x">&'
    net = network([3, 4, 4], {"relu": {"name": name}}, name="</svg>\x1b\x00")
    assert labels(net.draw())[1] == ["3×4×4", "relu", name]
    assert "</svg>\\x1b\\x00" in "".join(ElementTree.fromstring(net.draw()).itertext())


def test_the_command(convspec_cli, tmp_path):
    spec = EXAMPLES / "unet.yaml"
    assert convspec_cli("draw", spec, "-o", "out.png").status == 1
    assert convspec_cli("draw", spec, "-o", "out.svg", "--input", "3x200x200").status == 1
    assert not list(tmp_path.iterdir())
    assert convspec_cli("draw", spec, "-o", "out.svg", "--set", "width=8", "--depth", 2).status == 0
    assert ["128×16×16", "double_conv", "encoder.3.1"] in labels(
        (tmp_path / "out.svg").read_bytes()
    )


def test_the_readmes_diagram_is_current():
    remedy = "run: convspec draw examples/unet.yaml -o docs/images/unet.svg"
    assert example("unet").draw() == (ROOT / "docs/images/unet.svg").read_text("utf-8"), remedy


def test_a_notebook_gets_the_diagram_and_the_table():
    net = example("lenet5")
    html = net._repr_html_()
    assert net.draw() in html
    assert "<tr><td>c5</td><td>conv</td><td>120×1×1</td><td>48,120</td>" in html
    assert "<script" not in html
    assert convspec.load({"input": [3], "layers": ["nonsense"]}, check=False)._repr_html_() is None
