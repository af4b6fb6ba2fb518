"""The zoo's detector learns to find shapes, and then finds them in files of other sizes."""

import csv
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torchvision.ops import box_iou

from tests.conformance import shapes
from tests.support import EXAMPLES, example

NARROW = {"width": 8, "classes": len(shapes.NAMES)}
INPUT = f"3x{shapes.SIZE}x{shapes.SIZE}"
SIZES = [(200, 150), (333, 333), (121, 190), (640, 360), (50, 50)]


def draw(folder, count, seed):
    """Each picture's shapes, by the name of its file."""
    folder.mkdir()
    random, truth = np.random.default_rng(seed), {}
    for index in range(count):
        image, truth[f"{index}.png"] = shapes.picture(random, *SIZES[index % len(SIZES)])
        image.save(folder / f"{index}.png")
    return truth


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("detector")
    module = shapes.train(example("detector", vars=NARROW, input=INPUT).to_torch())
    torch.save(module.state_dict(), folder / "shapes.pt")
    (folder / "names.txt").write_text("\n".join(shapes.NAMES))
    draw(folder / "calibration", 64, seed=1)
    return folder, draw(folder / "unseen", 60, seed=2)


@pytest.mark.parametrize("pipeline", [False, True], ids=["network", "pipeline"])
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_run_finds_the_shapes(trained, precision, pipeline, convspec_cli, record_property):
    folder, truth = trained
    flags = [f"--set={name}={value}" for name, value in NARROW.items()]
    flags += ["--input", INPUT, "--weights", folder / "shapes.pt", "--labels", folder / "names.txt"]
    if precision == "int8":
        flags += ["--precision", "int8", "--calibrate", folder / "calibration"]
    if pipeline:
        flags.append("--pipeline")
    compiled = convspec_cli("compile", EXAMPLES / "detector.yaml", "-o", "m.onnx", *flags)
    assert compiled.status == 0, compiled.err
    kinds = {node.op_type for node in onnx.load("m.onnx").graph.node}
    assert ("QuantizeLinear" in kinds, "NonMaxSuppression" in kinds) == (
        precision == "int8",
        pipeline,
    )
    ran = convspec_cli("run", "m.onnx", folder / "unseen", "-o", "boxes.csv")
    assert ran.status == 0, ran.err

    with open("boxes.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    found = set()
    for row in rows:
        name = Path(row["file"]).name
        box = torch.tensor([[float(row[key]) for key in ("x1", "y1", "x2", "y2")]])
        overlap, index = box_iou(box, torch.tensor(truth[name][:, :4]))[0].max(0)
        if overlap > 0.6 and row["label"] == shapes.NAMES[int(truth[name][index, 4])]:
            found.add((name, int(index)))
    drawn = sum(map(len, truth.values()))
    record_property("found, drawn, given", (len(found), drawn, len(rows)))
    assert len(found) >= 0.95 * drawn
    assert len(found) >= 0.85 * len(rows)
