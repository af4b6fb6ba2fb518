"""A detector's candidates, from literal values."""

import csv
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import convspec
from tests.support import errors_of, network

#: Centre, size, and two classes' probabilities. The second repeats the first; the third lies on
#: it too, but is of the other class; the fifth is too faint.
CANDIDATES = np.array(
    [
        [20, 30, 10, 8, 0.9, 0.1],
        [21, 30, 10, 8, 0.8, 0.7],
        [20, 30, 10, 8, 0.2, 0.6],
        [60, 40, 16, 24, 0.0, 0.95],
        [40, 20, 4, 4, 0.2, 0.1],
    ],
    np.float32,
)
IN_INPUT = [[52, 28, 68, 52, 0.95, 1], [15, 26, 25, 34, 0.9, 0], [15, 26, 25, 34, 0.6, 1]]
#: On 100×200, which a letterbox of 64 scales by 0.32 and starts at row 16.
IN_SOURCE = [
    [162.5, 37.5, 200, 100, 0.95, 1],
    [46.875, 31.25, 78.125, 56.25, 0.9, 0],
    [46.875, 31.25, 78.125, 56.25, 0.6, 1],
]


def detector(candidates, **options):
    """Gives these candidates for any image."""
    layers = "global_avg_pool", "flatten", {"linear": {"name": "fc", "features": candidates.size}}
    net = network(
        [3, 64, 64], *layers, {"reshape": list(candidates.shape)}, task={"boxes": options}
    )
    return net, {"fc.weight": np.zeros((candidates.size, 3)), "fc.bias": candidates.ravel()}


def as_corners(rows):
    return np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2, rows[:, 4:]])


MANY = np.vstack([CANDIDATES, np.zeros((7, 6), np.float32)])
FORMS = [
    (MANY, {}),
    (MANY.T, {}),
    (as_corners(MANY).T, {"format": "xyxy"}),
    (np.hstack([MANY[:, :4], np.full((12, 1), 0.96), MANY[:, 4:] / 0.96]), {"objectness": True}),
]


@pytest.mark.parametrize("pipeline", [False, True])
@pytest.mark.parametrize(("candidates", "options"), FORMS)
def test_boxes_are_in_the_sources_pixels(candidates, options, pipeline, tmp_path):
    net, weights = detector(candidates, **options)
    net.compile(tmp_path / "m.onnx", weights=weights, pipeline=pipeline)
    boxes = convspec.open_model(tmp_path / "m.onnx").predict(np.zeros((100, 200, 3), np.uint8))
    np.testing.assert_allclose(boxes, IN_SOURCE, rtol=1e-6)


@pytest.mark.parametrize("pipeline", [False, True])
@pytest.mark.parametrize(
    ("options", "scores"),
    [({"most": 2}, [0.95, 0.9]), ({"iou": 0.9}, [0.95, 0.9, 0.8, 0.6]), ({"threshold": 0.99}, [])],
)
def test_the_options(options, scores, pipeline, tmp_path):
    net, weights = detector(MANY.T, **options)
    net.compile(tmp_path / "m.onnx", weights=weights, pipeline=pipeline)
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    boxes = convspec.open_model(tmp_path / "m.onnx").predict(np.zeros((64, 64, 3), np.uint8)).boxes
    assert (boxes.shape[1], boxes[:, 4].tolist()) == (6, pytest.approx(scores))


def test_with_few_candidates_the_scores_show_the_way_round():
    for rows in (CANDIDATES, CANDIDATES.T):
        boxes = network(list(rows.shape), "identity", task="boxes").session().predict(rows)
        np.testing.assert_allclose(boxes, IN_INPUT, rtol=1e-6)
    session = network([12, 6], "identity", task="boxes").session()
    assert "sigmoid" in errors_of(session.predict, MANY * 5)[0].help


def test_a_table_and_a_picture(convspec_cli):
    net, weights = detector(MANY.T)
    net.compile("m.onnx", weights=weights, labels=["cat", "=dog"])
    Image.new("RGB", (200, 100), "white").save("p.png")
    for output in ("y.csv", "y.png"):
        assert convspec_cli("run", "m.onnx", "p.png", "-o", output).status == 0
    header, first, *_ = csv.reader(Path("y.csv").read_text().splitlines())
    assert ",".join(header) == "file,output,class,label,score,x1,y1,x2,y2"
    assert first == ["p.png", "output", "1", "'=dog", "0.95", "162.5", "37.5", "200.0", "100.0"]
    drawn = Image.open("y.png")
    assert (drawn.size, drawn.getpixel((162, 80)), drawn.getpixel((120, 80))) == (
        (200, 100),
        (23, 105, 209),
        (255, 255, 255),
    )


def test_tiles_find_each_box_where_it_is():
    net, weights = detector(MANY[:1].repeat(8, 0).T)
    with pytest.warns(UserWarning, match="not exact"):
        boxes = net.session(weights, fit="tile").predict(np.zeros((64, 112, 3), np.uint8))
    assert boxes.boxes[:, 0].tolist() == [15, 63]
