"""`eval`, on data whose figures can be counted by hand."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import convspec
from tests.support import errors_of, network

COLOURS = "input: [3, 4, 4]\nlabels: [red, green, sky blue]\nlayers: [global_avg_pool, flatten]\n"
#: Each file's folder and colour: three of the five are right.
FILES = [("red", "red"), ("red", "red"), ("red", "blue"), ("green", "blue"), ("Sky_blue", "blue")]


@pytest.fixture
def figures(convspec_cli):
    Path("s.yaml").write_text(COLOURS)
    for index, (folder, colour) in enumerate(FILES):
        Path("data", folder).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (6, 4), colour).save(f"data/{folder}/{index}.png")

    def run(*arguments):
        outcome = convspec_cli("eval", *arguments, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return run


def test_a_folder_of_class_folders(figures, convspec_cli):
    report = figures("s.yaml", "data")
    assert (report["samples"], report["top1"], report["top5"]) == (5, 0.6, 1)
    assert [each["accuracy"] for each in report["classes"]] == [2 / 3, 0, 1]
    assert report["confusions"][0] == {"label": "green", "taken_for": "sky blue", "samples": 1}
    assert "top-1: 60.00%" in convspec_cli("eval", "s.yaml", "data").out
    assert convspec.load("s.yaml").eval("data").top1 == 0.6


@pytest.mark.parametrize(
    "text",
    [
        "file,class\nred/0.png,0\ngreen/3.png,1\n",
        "\ufeffLabel;File\r\nred;red\\0.png\r\n\r\ngreen;green\\3.png\r\n;\r\n",
        'Held out\n\nid\tfile\tclass\n7\t"red/0.png"\t0.0\n8\tgreen/3.png\t1.0',
        "red/0.png, red\ngreen/3.png, green",
    ],
)
def test_a_table_as_it_was_saved(text, figures):
    Path("data/truth.csv").write_text(text, "utf-8")
    assert figures("s.yaml", "data/truth.csv").items() >= {"samples": 2, "top1": 0.5}.items()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("red/0.png,3", "indices are 0 to 2"),
        ("red/0.png,gren", "did you mean `green`"),
        ("red/0.png,", "no class"),
    ],
)
def test_a_class_that_cannot_be_matched(row, cause, figures):
    Path("data/truth.csv").write_text(f"file,class\nred/1.png,red\n{row}\n")
    (error,) = errors_of(convspec.load("s.yaml").eval, "data/truth.csv")
    assert (cause in str(error), error.line) == (True, 3)


def test_the_order_of_folders_is_never_taken_for_the_classes(figures):
    net = network([3, 4, 4], "global_avg_pool", "flatten")
    assert "--labels" in errors_of(net.eval, "data")[0].help
    assert "no class's folder" in errors_of(net.eval, "data/red")[0].message
    Path("data/truth.csv").write_text("file,class\nred/0.png,1\n")
    assert (
        "which differ" in errors_of(net.eval, "data/truth.csv", labels=["1", "2", "3"])[0].message
    )


def test_a_bad_file_is_named_and_not_counted(figures, convspec_cli):
    Path("data/red/0.png").write_bytes(b"")
    status, out, err = convspec_cli("eval", "s.yaml", "data", "--json")
    assert (status, json.loads(out)["samples"], err.count("0.png: it is not an image")) == (1, 4, 1)


def test_agreement_needs_no_labels(figures, convspec_cli):
    Path("t.yaml").write_text(COLOURS.replace("flatten", "flatten, affine: {scale: [1, 1, -1]}"))
    convspec_cli("compile", "t.yaml", "-o", "t.onnx")
    assert (
        figures("s.yaml", "data", "--against", "t.onnx").items()
        >= {"agreement": 0.4, "top1": 0.6}.items()
    )
    assert figures("t.onnx", "data/red", "--against", "s.yaml") == {
        "samples": 3,
        "agreement": 2 / 3,
    }
    assert (
        figures("t.onnx", "data/red/0.png", "--against", "t.yaml", "--task", "values")["agreement"]
        == 1
    )


def pairs(image, *targets):
    Image.fromarray(np.uint8(image)).save("x.png")
    for index, target in enumerate(targets):
        Image.fromarray(np.uint8(target)).save(f"{index}.png")
    Path("pairs.csv").write_text(
        "file,target\n" + "".join(f"x.png,{index}.png\n" for index in range(len(targets)))
    )
    return "pairs.csv"


def test_mean_iou(figures):
    Path("m.yaml").write_text("input: [3, H=2, W=2]\ntask: mask\nlayers: [identity]")
    image = np.eye(3)[[[0, 0, 1, 1], [0, 2, 2, 2]]] * 255
    # Class 0 has 2 of 3, class 1 has 2 of 3, and class 2 has 2 of 2 once the 255 is left out.
    report = figures("m.yaml", pairs(image, [[0, 1, 1, 1], [0, 2, 2, 255]]))
    assert report["miou"] == pytest.approx(7 / 9)
    net = convspec.load("m.yaml")
    assert "holds the index 7" in errors_of(net.eval, pairs(image, np.full((2, 4), 7)))[0].message
    assert "0.png: it is 4×2" in errors_of(net.eval, pairs(image, np.zeros((4, 2))))[0].message
    assert "in colour" in errors_of(net.eval, pairs(image, image))[0].message


@pytest.mark.parametrize("white", [1, 255])
def test_a_black_and_white_mask(white, figures):
    net = network({"shape": [1, "H=2", "W=2"], "mean": 0.5}, "identity", task="mask")
    report = net.eval(pairs([[0, 255, 255, 255]], [[0, 0, white, white]]))
    assert report.miou == pytest.approx((1 / 2 + 2 / 3) / 2)


def test_psnr(figures):
    net = network([1, "H=2", "W=2"], "identity", task="image")
    grey = np.full((4, 4), 100)
    expected = (20 * np.log10(255 / 5) + 20 * np.log10(255 / 10)) / 2
    assert net.eval(pairs(grey, grey + 5, grey - 10)).psnr == pytest.approx(expected, abs=1e-4)
    assert "but the model gives `image`" in errors_of(net.eval, "data")[0].message


def test_an_accent_matches_however_it_is_stored(figures):
    Path("s.yaml").write_text(COLOURS.replace("red", "r\u00e9d"), "utf-8")
    Path("data/red").rename("data/re\u0301d")
    assert figures("s.yaml", "data")["top1"] == 0.6


def test_folders_that_are_not_scored_beside_another_model_are_named(figures, convspec_cli):
    Path("data/red").rename("data/rde")
    status, out, err = convspec_cli("eval", "s.yaml", "data", "--against", "s.yaml")
    assert (status, "agreement" in out, "no class `rde`" in err) == (0, True, True)


def test_beside_a_pipeline_the_flags_are_for_the_other_model(figures, convspec_cli):
    convspec_cli("compile", "s.yaml", "--pipeline", "-o", "p.onnx")
    assert figures("p.onnx", "data", "--against", "s.yaml", "--order", "bgr")["agreement"] == 0
    assert "built in" in convspec_cli("eval", "p.onnx", "data", "--range", 1).err
