"""The cells that an animation highlights, read back from its SVG, against the interpreter."""

from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image

import convspec
from convspec import calc
from convspec.pictures.animation import sliding
from convspec.pictures.scene import to_svg
from tests.support import ROOT, network

DOCS = {
    "strided.svg": "conv --input 5x5 --kernel 3 --stride 2 --padding 1",
    "transposed.svg": "conv_transpose --input 3x3 --kernel 3 --stride 2 --padding 1",
}


def styled(element, *styles):
    return [each for each in element.iter() if each.get("class") in styles]


def corner(rect):
    return float(rect.get("y")), float(rect.get("x"))


def reads(kind, size, options):
    """For each output cell, whether it changes with each input cell."""
    cells = int(np.prod(size))
    net = network([1, *size], {kind: options})
    weights = {each.name: np.ones(each.shape) for each in net.graph.owners}
    session = net.session(weights, backend="numpy")
    impulses = session(np.eye(cells, dtype=np.float32).reshape(cells, 1, *size))
    return (impulses > session(np.zeros((1, 1, *size), np.float32))).reshape(cells, -1).T


@st.composite
def layers(draw):
    rank = draw(st.integers(1, 2))

    def each(least, most):
        return draw(st.lists(st.integers(least, most), min_size=rank, max_size=rank))

    kind = draw(st.sampled_from(["conv", "conv_transpose", "max_pool", "avg_pool"]))
    options = {"kernel": each(1, 3), "stride": each(1, 3)}
    most = 1 if "pool" in kind else 3
    uneven = [list(pair) for pair in zip(each(0, most), each(0, most), strict=True)]
    options["padding"] = draw(st.sampled_from([0, uneven, uneven, "same_upper"]))
    if kind != "avg_pool":
        options["dilation"] = each(1, 2)
    if "pool" in kind:
        options["ceil_mode"] = draw(st.booleans())
    else:
        options["channels"] = 1
    if kind == "conv_transpose":
        options["output_padding"] = [draw(st.integers(0, s - 1)) for s in options["stride"]]
    return kind, each(1, 4 if kind == "conv_transpose" else 8), options


@settings(max_examples=150)
@given(layers())
def test_highlighted_cells_are_those_that_the_interpreter_reads(layer):
    kind, size, options = layer
    try:
        result = calc(kind, size, **options)
    except convspec.SpecError:
        assume(False)
    picture = ElementTree.fromstring(to_svg(sliding(result.axes, kind)))
    grid = [each for each in styled(picture, "cell", "unread") if each.get("width") != "12"]
    inputs, outputs = sorted(map(corner, grid)), sorted(map(corner, styled(picture, "empty")))
    expected = reads(kind, size, options)
    assert (len(outputs), len(inputs)) == expected.shape
    frames = zip(styled(picture, "fleeting"), styled(picture, "lasting"), strict=True)
    for (fleeting, lasting), place, read in zip(frames, outputs, expected, strict=True):
        assert corner(styled(fleeting, "window")[-1]) == place
        taps = sorted(inputs.index(corner(each)) for each in styled(fleeting, "tap"))
        assert taps == np.flatnonzero(read).tolist()
        if kind == "conv_transpose":
            assert "".join(lasting.itertext()) == str(read.sum())
    unread = [inputs.index(corner(each)) for each in grid if each.get("class") == "unread"]
    assert unread == np.flatnonzero(~expected.any(0)).tolist()


def test_a_gif_shows_the_same_frames(convspec_cli):
    assert (
        convspec_cli(
            *["calc", "conv", "-i", "5x5", "-k", "3", "-s", "2", "-p", "1", "-o", "out.gif"]
        ).status
        == 0
    )
    scene = sliding(calc("conv", "5x5", kernel=3, stride=2, padding=1).axes, "conv")
    cells = [each for each in scene.still if each.style == "cell"]
    expected = reads("conv", (5, 5), {"channels": 1, "kernel": 3, "stride": 2, "padding": 1})
    with Image.open("out.gif") as gif:
        assert (gif.n_frames, gif.info["loop"]) == (9, 0)
        zoom = gif.width / round(scene.width)
        for index, read in enumerate(expected):
            gif.seek(index)
            grey = gif.convert("L")
            spots = [((c.x + 0.4 * c.width) * zoom, (c.y + 0.5 * c.height) * zoom) for c in cells]
            dark = [
                grey.crop((x - 4, y - 4, x + 4, y + 4)).resize((1, 1)).getpixel((0, 0)) < 140
                for x, y in spots
            ]
            assert dark == read.tolist()


def test_a_matrix_as_a_picture(convspec_cli):
    for name in ("c.svg", "c.gif"):
        assert convspec_cli(*["calc", "-i", "4x4", "-k", "3", "--matrix", "-o"], name).status == 0
    letters = [each.text for each in styled(ElementTree.parse("c.svg").getroot(), "shape")]
    assert "".join(letters[:45]) == "abcdefghi" * 5
    assert len(letters) == 9 + 36 + 36
    with Image.open("c.gif") as gif:
        assert gif.n_frames == 1


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("-i 224x224 -k 3 -o out.svg", "limit of 256"),
        ("-i 1000000000 -k 3 -s 10000000 -o out.gif", "limit of 64"),
        ("-i 60x60 -k 45 -o out.svg", "limit of 20,000"),
        ("-i 1x4x4x4 -k 3 -o out.svg", "one or two spatial axes"),
        ("-i 5x5 -k 3 -o out.png", ".svg or .gif"),
        ("-i 5x5 -k 3 -o missing/out.gif", "no folder"),
    ],
)
def test_refusals_write_nothing(convspec_cli, tmp_path, command, words):
    status, out, err = convspec_cli("calc", *command.split())
    assert (status, out) == (1, "")
    assert words in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", DOCS)
def test_the_manuals_animations_are_current(convspec_cli, tmp_path, name):
    convspec_cli("calc", *DOCS[name].split(), "-o", name)
    remedy = f"run: convspec calc {DOCS[name]} -o docs/images/{name}"
    assert (tmp_path / name).read_bytes() == (ROOT / "docs/images" / name).read_bytes(), remedy
