"""Models with several inputs, given files, folders and labelled data."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import convspec
from tests.support import errors_of

pytestmark = pytest.mark.filterwarnings("ignore:convspec")
MAP = [1, "H=4", "W=4"]
DOWN_AND_UP = [{"max_pool": 4}, {"upsample": 4}]


def session(inputs, *layers, **top_level):
    return convspec.load({"inputs": inputs, "layers": list(layers), **top_level}).session()


def grey(path, level, size=(4, 4)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, level).save(path)


@pytest.fixture
def difference(convspec_cli):
    return session({"a": MAP, "b": MAP}, {"sub": ["a", "b"]}, {"add": {"of": ["a"], "name": "x"}},
                   *DOWN_AND_UP, {"add": ["x"]}, task="values")  # fmt: skip


def test_folders_are_matched_by_name(difference):
    for path, level in (("a/1.png", 255), ("a/2.png", 0), ("b/1.bmp", 0), ("b/2.bmp", 255)):
        grey(path, level)
    assert [each.values.max() for each in difference.predict("a", "b")] == [4, -2]
    grey("b/3.png", 0)
    assert "3.png has no partner in a" in errors_of(difference.run, ["a", "b"])[0].message


def test_files_are_never_paired_by_chance(difference):
    grey("a/1.png", 0)
    grey("a/2.png", 0)
    assert "takes `a` and `b`" in errors_of(difference.run, ["a"])[0].message
    assert "takes `a` and `b`" in errors_of(difference.run, [("a/1.png",) * 3])[0].message
    pooled = [{"concat": ["a", "b"]}, "global_avg_pool", "flatten"]
    classifier = session({"a": MAP, "b": MAP}, *pooled, labels=["x", "y"])
    Path("t.csv").write_text("file,class\na/1.png,x\na/2.png,y\n")
    assert "takes `a` and `b`" in errors_of(classifier.eval, "t.csv")[0].message


def test_padding_does_not_hide_that_two_images_differ(difference):
    grey("1.png", 0, (7, 7))
    grey("2.png", 0, (8, 7))
    assert "are 7×7 and 7×8" in errors_of(difference.predict, "1.png", "2.png")[0].message


def test_a_mask_follows_the_image_whichever_input_that_is(convspec_cli):
    gain = {"reshape": {"shape": [1, 1, 1], "from": "gain"}}
    inputs = {"gain": [1], "photo": [1, 4, 4]}
    masker = session(inputs, gain, {"mul": ["photo", "previous"]}, task="mask")
    grey("1.png", 255, (9, 6))
    one = np.ones(1, np.float32)
    np.testing.assert_array_equal(masker.predict(one, "1.png").indices, np.ones((6, 9)))
    np.testing.assert_array_equal(masker.predict(-one, "1.png", tile=4).indices, np.zeros((6, 9)))


def test_the_datas_classes_choose_among_outputs(convspec_cli):
    outputs = {
        "shade": {"from": "x", "task": "classes", "labels": ["dark", "light"]},
        "animal": {"from": "y", "task": "classes", "labels": ["cat", "dog"]},
    }
    layers = ["global_avg_pool", {"flatten": {"name": "x"}}, {"relu": {"name": "y"}}]
    grey("data/light/1.png", 255)
    evaluation = session({"a": MAP}, *layers, outputs=outputs).eval("data")
    assert (evaluation.top1, evaluation.classes[0]["label"]) == (1, "light")
