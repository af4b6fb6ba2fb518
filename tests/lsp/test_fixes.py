"""Every repair is a quick fix, which changes no more of the text than it must."""

import pytest
import yaml

import convspec
from tests.analysis.test_repairs import CASES

UNET = """\
# A small U-Net.
vars: {size: 25}  # odd
input: [2, H=$size, W=25]
layers:
  - relu: {name: skip}

  - max_pool: 2   # halves
  - conv_transpose:
      channels: 2  # as before
      Kernel: 2
      stride: 2    # doubles
  # Join them.
  - concat:
      - skip  # the encoder's
      - previous
"""


def errors(text, tmp_path):
    (path := tmp_path / "fixed.yaml").write_text(text, "utf-8", newline="")
    found = convspec.load(path, check=False).diagnostics
    return [each for each in found if each.severity == "error"]


@pytest.mark.parametrize("flow", [None, True, False])
@pytest.mark.parametrize("case", CASES)
def test_each_repair_is_a_fix_that_works(editor, tmp_path, case, flow):
    lines = yaml.safe_dump(CASES[case][0], default_flow_style=flow, sort_keys=False).splitlines()
    text = "".join(f"{line}  # note {number}.\n" for number, line in enumerate(lines))
    (error,) = errors(text, tmp_path)
    fixes = editor.open(text).fixes()
    assert len(fixes) == len(error.repairs)
    for fixed in fixes.values():
        assert errors(fixed, tmp_path) == []
        assert all(f"  # note {number}.\n" in fixed for number in range(len(lines)))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_comments_and_layout_stay(editor, newline):
    text = UNET.replace("\n", newline)
    fixes = editor.open(text).fixes()
    expected = [
        UNET.replace("size: 25", "size: 24").replace("W=25", "W=24"),
        UNET.replace("size: 25", "size: 26").replace("W=25", "W=26"),
        UNET.replace("doubles\n", "doubles\n      like: skip\n"),
        UNET.replace("doubles\n", "doubles\n      output_padding: 1\n"),
        UNET.replace("- concat:", "- crop: {from: skip, like: previous}\n  - concat:")
        .replace("- previous", "- '2'")
        .replace("- skip", "- previous"),
    ]
    assert list(fixes.values()) == [each.replace("\n", newline) for each in expected]
    assert next(iter(fixes)) == "Use an input of 2×24×24"


@pytest.mark.parametrize(
    ("written", "title", "fixed"),
    [
        ("- upsample: 2  # x", "like: skip", "- upsample: {like: skip}  # x"),
        (
            "- upsample: {scale: 2, mode: linear}",
            "like: skip",
            "- upsample: {like: skip, mode: linear}",
        ),
        (
            "- conv_transpose: {channels: 2, kernel: 2, stride: 2, }",
            "like: skip",
            "- conv_transpose: {channels: 2, kernel: 2, stride: 2, like: skip, }",
        ),
    ],
)
def test_options_in_brackets(editor, written, title, fixed):
    text = "input: 2x9\nlayers:\n  - relu: {name: skip}\n  - max_pool: 2\n  HERE\n  - add: skip\n"
    fixes = editor.open(text.replace("HERE", written)).fixes()
    (result,) = (each for name, each in fixes.items() if title in name and name.startswith("Set"))
    assert result == text.replace("HERE", fixed)
    assert fixes["Use an input of 2×8"] == text.replace("HERE", written).replace("2x9", "2x8")


def test_a_merged_option_is_overridden_and_not_changed_for_its_other_users(editor):
    text = (
        "input: [2, 9]\nlayers:\n  - conv: &plain {channels: 2, kernel: 3, padding: 0}\n"
        "  - relu: {name: skip}\n  - conv: {<<: *plain}\n  - add: skip\n"
    )
    fixed = editor.open(text).fixes()["Set `padding: same` on the conv at line 5"]
    assert fixed == text.replace("*plain}", "*plain, padding: same}")


def test_an_input_with_its_length_first_is_turned(editor):
    text = "input: [100, 3]  # steps, sensors\nlayers:\n  - conv: {channels: 8, kernel: 5}\n"
    assert text.replace("100, 3", "3, 100") in editor.open(text).fixes().values()


def test_a_var_that_others_need_is_left_alone(editor):
    text = "vars: {n: 9}\ninput: [2, $n]\nlayers:\n  - pixel_unshuffle: 2\n  - slice: [0, 3]\n"
    text += "  - conv: {channels: $n, kernel: 1, groups: 3}\n"
    assert editor.open(text).fixes()["Use an input of 2×8"] == text.replace("[2, $n]", "[2, 8]")


@pytest.mark.parametrize(
    ("slip", "meant"),
    [("max_pol", "max_pool"), ("kernl", "kernel"), ("$widht", "$width"), ("innr", "inner")],
)
def test_a_suggested_word_is_a_fix(editor, slip, meant):
    text = (
        "vars: {width: 2}\ninput: [2, 8]\nlayers:\n"
        "  - sequence: {name: outer, layers: [{relu: {name: inner}}]}\n"
        "  - max_pool: {kernel: 1 * $width}\n  - relu: {from: outer.inner}\n"
    )
    assert editor.open(slip.join(text.rsplit(meant, 1))).fixes() == {f"Change to `{meant}`": text}
