"""What a report holds. Folding and choosing are in test_report_browser.py."""

import base64
import io
import re
from html import unescape

import numpy as np
import pytest
from PIL import Image

import convspec
from convspec.pictures.layer_table import MOST_ROWS
from tests.support import EXAMPLES, ZOO, example, network


def text_of(html):
    return " ".join(unescape(re.sub("<[^>]*>", " ", html.partition("<body>")[2] or html)).split())


def about(html, layer):
    return re.search(f'<template data-about="{layer}".*?</template>', html)[0]


def pictures(html):
    found = re.findall(r'<img src="data:image/png;base64,([^"]*)"', html)
    return [Image.open(io.BytesIO(base64.b64decode(each))) for each in found]


@pytest.mark.parametrize("name", ZOO)
def test_the_zoos_reports_are_small_and_cover_every_layer(name):
    net = example(name)
    html = net.report()
    assert len(html.encode()) < 2_000_000
    assert {row.name for row in net.summary().layers} <= set(re.findall('data-about="(.*?)"', html))


def test_known_figures():
    html = example("cifar10").report()
    for fact in ("620,362", "10,848,768", "H: 32 to 39", "most: 22, in"):
        assert fact in text_of(html)


def test_a_layers_formula():
    text = text_of(about(example("resnet18").report(), "conv1"))
    assert "H = W = floor((224 + 2×3 − 7) / 2) + 1 = 112" in text
    assert "64×3×7×7 weights = 9,408" in text
    assert "at 112×112 positions = 118,013,952" in text
    assert "7×7 of the 224×224 input" in text
    assert "n = input size, k = kernel s = stride, p = padding on each side" in text
    assert "memory 3.06 MiB for its output" in text


def test_the_stride_column_is_named_and_defined():
    net = example("resnet18")
    for text in (text_of(net.report()), text_of(net._repr_html_()), str(net.summary())):
        assert re.search(r"field +total stride", text)
        assert re.search(r"total stride ?:? the step between neighbouring outputs", text)


def test_every_layer_that_ties_for_the_most_is_named():
    text = text_of(example("resnet18").report())
    assert "most: 2.36M, in each of layer4.0.conv2, layer4.1.conv1 and layer4.1.conv2" in text


def test_a_report_says_how_it_was_made(convspec_cli, tmp_path):
    def made(*arguments):
        assert convspec_cli("report", *arguments, "-o", "out.html").status == 0
        html = (tmp_path / "out.html").read_text("utf-8")
        assert str(EXAMPLES) not in html
        return text_of(html)

    flags = "--set width=2 --input 3x32x32 --outputs stem --random-weights --seed 7"
    text = made(EXAMPLES / "unet.yaml", *flags.split())
    assert f"Made with {flags}" in text
    assert "classes: 2} This report has --set width=2 in its place" in text
    assert "image: {fit: pad}} This report has --input 3x32x32 in its place" in text
    text = made(EXAMPLES / "digits.yaml", "--image", EXAMPLES / "digit.png")
    assert "Made with --weights digits.safetensors --image digit.png" in text
    assert "Made with" not in made(EXAMPLES / "digits.yaml")


@pytest.mark.parametrize(
    "slip",
    [
        "conv: {name: slip, channels: 4, kernel: 3, strid: 2}",
        "conv: {name: slip, channels: 4, kernel: 3, stride: 2, stride: 1}",
        "down: {name: slip, stepp: 2}",
    ],
)
def test_no_shape_is_shown_that_rests_on_a_guess(tmp_path, slip):
    (tmp_path / "net.yaml").write_text(
        "input: [3, 9, 9]\nblocks: {down: {args: {step: 1}, layers: [max_pool: $step]}}\n"
        f"layers:\n  - relu\n  - {slip}\n  - relu\n"
    )
    html = convspec.load(tmp_path / "net.yaml", check=False).report()
    assert re.findall('<tr[^>]* data-layer="(.*?)"', html) == ["0", "slip"]
    assert re.findall('<tr class="fault" data-layer="(.*?)"', html) == ["slip"]
    assert "3×9×9 → ? error[" in text_of(about(html, "slip"))
    assert 'class="unit fault"' in html
    assert "4×4" not in html


def test_the_gallery_names_the_tensor_that_it_shows(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "black.png")
    conv = {"conv": {"name": "conv1", "channels": 2, "kernel": 1}}
    net = network([1, 8, 8], conv, "relu", {"max_pool": {"name": "run", "repeat": 2, "kernel": 1}})
    html = net.report(image=tmp_path / "black.png", random_weights=True)
    gallery = html.partition('class="gallery"')[2].partition("</section>")[0]
    headings = [text_of(each) for each in re.findall("<h3>.*?</h3>", gallery)]
    assert headings == ["input", "relu after conv1", "max_pool run.1"]


def test_a_network_that_takes_blue_first_is_shown_in_true_colours(tmp_path):
    Image.new("RGB", (4, 4), "red").save(tmp_path / "red.png")
    shape = {"shape": [3, 4, 4], "image": {"order": "bgr"}}
    net = network(shape, {"conv": {"name": "c", "channels": 1, "kernel": 1, "bias": False}})
    sees_red = np.float32([-1, -1, 1]).reshape(1, 3, 1, 1)
    html = net.report(image=tmp_path / "red.png", weights={"c.weight": sees_red})
    filters, image, *_ = pictures(html.partition('id="features"')[2])
    assert filters.getpixel((2, 2)) == image.getpixel((2, 2)) == (255, 0, 0)


def test_a_transposed_layer_has_a_filter_for_each_output_channel():
    assert "64 of 512 filters" in example("dcgan").report(random_weights=True)
    weight = np.zeros((4, 3, 1, 1), np.float32)
    # With 2 groups, input 2 is the first of the second group, whose outputs are 3, 4 and 5.
    weight[2, 1] = 1
    layer = {"name": "up", "channels": 6, "kernel": 1, "groups": 2, "bias": False}
    html = network([4, 2, 2], {"conv_transpose": layer}).report(weights={"up.weight": weight})
    assert np.asarray(pictures(html)[0])[14, 14::29, 0].tolist() == [128] * 4 + [255, 128]


def test_a_window_too_large_to_animate():
    assert "too large to animate" in example("wavenet").report()


def test_a_broken_spec_is_reported_up_to_the_fault(convspec_cli, tmp_path):
    arguments = EXAMPLES / "unet.yaml", "--input", "3x200x200", "--random-weights"
    status, _, err = convspec_cli("report", *arguments, "-o", "out.html")
    assert status == 1
    assert "error[skip-size-mismatch]" in err
    html = (tmp_path / "out.html").read_text("utf-8")
    assert re.findall('<tr class="fault" data-layer="(.*?)"', html) == ["2.1"]
    assert re.findall('<tr[^>]* data-layer="(.*?)"', html)[-1] == "2.1"
    assert 'class="unit fault"' in html
    assert (
        "concat: [<mark>skip</mark>, <mark>previous</mark>]</code></div>"
        + ('<div class="notice error">')
        in html
    )
    assert "16, 32, 48, …" in text_of(html)
    assert str(EXAMPLES) not in html


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", "bad-structure"),
        ("input: [3, 8\nlayers: [relu]", "yaml-syntax"),
        ("layers: [relu]", "bad-structure"),
        ("input: [3, 8, 8]", "bad-structure"),
        ("input: [3, 8, 8]\nlayers: [relu, convv, relu]", "unknown-kind"),
        ("input: [3, 8, 8]\nlayers: [relu, 5, {add: nowhere}]", "unknown-name"),
        (
            "input: [3, 8, 8]\nlayers: [conv: {channels: 2, kernel: 20}, flatten, linear: 2]",
            "kernel-too-large",
        ),
        ("input: [3, 8, 8]\nlayers: [linear: 2, relu]", "wrong-rank"),
        ("input: [3, 8, 8]\nlayers: [relu]\nexpect: {params: 1}", "expect-failed"),
        ("input: [3, 8, 8]\nblocks: {a: {layers: [a]}}\nlayers: [a]", "recursive-block"),
        (
            "input: [3, 8]\nblocks: {a: {layers: [max_pool: $n]}}\nlayers: [a: {repeat: 3}]",
            "unknown-name",
        ),
        ("inputs: {a: [3, 8], b: oops}\nlayers: [add: [a, b]]", "bad-value"),
    ],
)
def test_every_kind_of_fault_gets_a_report(tmp_path, text, code):
    (tmp_path / "net.yaml").write_text(text)
    assert f"error[{code}]" in convspec.load(tmp_path / "net.yaml", check=False).report()


def test_feature_maps_and_filters_show_the_real_values(tmp_path):
    pixels = np.zeros((32, 32), np.uint8)
    pixels[:, 20:] = 255
    Image.fromarray(pixels).save(tmp_path / "edge.png")
    weight = np.zeros((2, 1, 3, 3), np.float32)
    weight[0, 0, 1], weight[1, 0, 1, 1] = (-1, 0, 1), -2
    net = network([1, 32, 32], {"conv": {"name": "c", "channels": 2, "kernel": 3, "bias": False}})
    html = net.report(image=tmp_path / "edge.png", weights={"c.weight": weight})
    assert "2×30×30, 2 of 2 channels; -2 to 1" in html
    sheet = np.asarray(pictures(about(html, "c"))[0])
    assert np.flatnonzero(sheet[5, 1:31]).tolist() == [18, 19]
    assert np.flatnonzero(sheet[5, 32:62]).tolist() == list(range(19))
    filters = np.asarray(pictures(html.partition('class="filters"')[2])[0])[14, 5::9, 0]
    assert filters.tolist() == [0, 128, 255, 128, 0, 128]


@pytest.mark.parametrize("name", ["conv", "conv_transpose"])
@pytest.mark.parametrize("shape", [[3, 9], [3, 9, 9], [5, 9, 9], [2, 9, 9, 9]])
def test_weights_alone_show_filters(name, shape):
    html = network(shape, {name: {"channels": 20, "kernel": 3}}).report(random_weights=True)
    assert len(pictures(html)) == 1


@pytest.mark.parametrize(
    ("name", "options", "code"),
    [
        ("lenet5", ["--image", "cat.png"], "no-weights"),
        ("lenet5", ["--image", "missing.png", "--random-weights"], "bad-data"),
        ("text_cnn", ["--image", "cat.png", "--random-weights"], "bad-data"),
    ],
)
def test_a_bad_image_writes_nothing(convspec_cli, tmp_path, name, options, code):
    Image.new("L", (8, 8)).save("cat.png")
    status, _, err = convspec_cli("report", EXAMPLES / f"{name}.yaml", "-o", "out.html", *options)
    assert status == 1
    assert f"error[{code}]" in err
    assert not (tmp_path / "out.html").exists()


def test_a_long_network_is_cut_and_says_so():
    html = network([2, 4], {"relu": {"repeat": MOST_ROWS + 500}}).report()
    assert html.count("<tr data-layer") == MOST_ROWS
    assert "500 more rows" in html
