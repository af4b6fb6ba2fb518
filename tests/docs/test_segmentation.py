"""Runs the segmentation tutorial's own blocks."""

import re

import numpy as np
import pytest

from tests.pictures.pages import run_page
from tests.support import ROOT


@pytest.mark.slow
def test_the_segmenter_learns_and_masks_a_larger_picture(tmp_path):
    page = run_page(ROOT / "docs/segmentation.md", tmp_path)
    assert float(re.search(r"mean IoU: ([\d.]+)%", page["printed"]["eval"])[1]) > 95
    assert page["tiled"].shape == (601, 850)
    assert (page["tiled"] == np.asarray(page["truth"])).mean() > 0.98
    assert (page["tiled"] != page["whole"].indices).sum() <= 2
    assert page["in_int8"] > page["in_float"] - 0.005
