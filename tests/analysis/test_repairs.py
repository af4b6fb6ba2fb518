"""Every repair that is offered is applied, rechecked, and run."""

import numpy as np
import pytest

import convspec
from tests.support import EXAMPLES, errors_of


def conv(**options):
    return {"conv": {"channels": 2, "kernel": 3, **options}}


def spec(size, *layers):
    return {"input": [2, *size], "layers": [{"relu": {"name": "skip"}}, *layers]}


UP = {"conv_transpose": {"channels": 2, "kernel": 2, "stride": 2}}
BACK = {"conv_transpose": {"channels": 2, "kernel": 3, "stride": 2, "padding": 1}}
CASES = {
    "pool and back": (
        spec([25, 24], {"max_pool": 2}, UP, {"concat": ["skip", "previous"]}),
        ["2×24×24", "2×26×24", "like: skip", "output_padding: [1, 0]", "crop"],
    ),
    "stride and back": (
        spec([24], conv(stride=2, padding=1), BACK, {"add": "skip"}),
        ["2×23", "2×25", "like: skip", "output_padding: 1", "crop"],
    ),
    "upsampled": (
        spec([13, 13], {"max_pool": 2}, {"upsample": 2}, {"add": "skip"}),
        ["2×12×12", "like: skip", "crop"],
    ),
    "too large": (
        spec([13], conv(stride=2, padding=1), {"upsample": 2}, {"add": "skip"}),
        ["crop: {like: skip}"],
    ),
    "unpadded": (spec([9, 9], conv(), {"add": "skip"}), ["padding: same", "crop"]),
    "twice unpadded": (
        spec([9, 9], conv(), "relu", conv(), {"add": "skip"}),
        ["`padding: same` on the layers"],
    ),
    "shortcut": (
        spec(
            [9],
            conv(name="main", stride=2, padding=1),
            {"max_pool": {"from": "skip", "kernel": 2}},
            {"add": "main"},
        ),
        ["ceil_mode: true"],
    ),
    "large kernel": (spec([8, 8], {"max_pool": 4}, conv()), ["2×12×12", "padding: same"]),
    "unshuffle": (spec([10], {"pixel_unshuffle": 4}), ["2×8", "2×12"]),
}


def repairs_of(source, **options):
    (error,) = (
        each
        for each in convspec.load(source, check=False, **options).diagnostics
        if each.severity == "error"
    )
    return error.repairs


def assert_works(repair, source, **options):
    repaired = convspec.load(
        repair.spec or source, **(options | ({"input": repair.inputs} if repair.inputs else {}))
    )
    summary = repaired.summary()
    output = repaired.session(random_weights=True)(np.ones(summary.inputs["input"], np.float32))
    assert output.shape == summary.outputs["output"]


@pytest.mark.parametrize("case", CASES)
def test_repairs(case):
    source, wanted = CASES[case]
    repairs = repairs_of(source)
    for text in wanted:
        assert any(text in repair.text for repair in repairs), [repair.text for repair in repairs]
    for repair in repairs:
        assert_works(repair, source)


def test_a_repair_that_would_break_another_use_of_the_block_is_not_offered():
    options = {"input": "3x40x40", "vars": {"width": 2}}
    repairs = repairs_of(EXAMPLES / "unet.yaml", **options)
    assert [each.text for each in repairs[:2]] == ["3×32×32", "3×48×48"]
    assert "like: skip" in repairs[2].text
    assert not any("output_padding" in each.text for each in repairs)
    for repair in repairs:
        assert_works(repair, EXAMPLES / "unet.yaml", **options)


def test_no_input_size_is_offered_where_none_works():
    assert not any(each.inputs for each in repairs_of(CASES["unpadded"][0]))


def test_a_reshape_like_a_tensor_of_another_rank_gets_its_own_error():
    layers = [{"reshape": [2, 16]}, UP, {"crop": 17}, {"reshape": {"like": "skip"}}]
    (problem,) = errors_of(convspec.load, spec([4, 4], *layers))
    assert problem.code == "bad-reshape"
