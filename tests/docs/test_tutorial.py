"""Runs the tutorial's own blocks, and holds the shipped demo to the same standard."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from tests.pictures.pages import blocks, run_page
from tests.support import EXAMPLES, ROOT, example

_PAGE = ROOT / "docs/tutorial.md"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The page's variables, its `folder`, and what each of its commands `printed`."""
    folder = tmp_path_factory.mktemp("tutorial")
    return SimpleNamespace(folder=folder, **run_page(_PAGE, folder))


def first_label(page, printed):
    return re.search(rf"\b({'|'.join(page.names)})\b", printed)[0]


def test_the_compiled_model_scores_97_percent_and_predicts_as_pytorch_does(page):
    assert len(page.test_y) == 360
    assert (page.predicted == page.test_y).mean() >= 0.97
    assert np.array_equal(page.predicted, page.from_pytorch)


def test_it_classifies_the_png_as_the_page_shows(page):
    (shown,) = (code for language, code in blocks(_PAGE) if language == "text")
    truth = page.names[page.test_y[0]]
    assert first_label(page, page.printed["run"]) == first_label(page, shown) == truth


def test_the_demo_is_the_tutorials_spec_labels_and_picture(page):
    def lines(path):
        return [line for line in path.read_text("utf-8").splitlines() if not line.startswith("#")]

    for name in ("digits.yaml", "digits.txt"):
        assert lines(EXAMPLES / name) == lines(page.folder / name)
    assert np.array_equal(*(Image.open(each / "digit.png") for each in (EXAMPLES, page.folder)))


def test_the_shipped_weights_read_held_out_digits(page, convspec_cli):
    assert (example("digits").session()(page.test_x).argmax(1) == page.test_y).mean() >= 0.97
    outcome = convspec_cli("run", EXAMPLES / "digits.yaml", EXAMPLES / "digit.png")
    assert first_label(page, outcome.out) == page.names[page.test_y[0]]
