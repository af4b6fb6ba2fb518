"""Inlay hints, hover and the outline."""

import re

import pytest

from tests.lsp.editor import CURSOR
from tests.support import EXAMPLES, ZOO, example

RESNET = """\
vars: {width: 64}
input: [3, 224, 224]
blocks:
  basic:
    args: {channels: null, stride: 1}
    layers:
      - conv: {name: main, channels: $channels, kernel: 3, stride: $stride, padding: 1}
      - conv: {name: short, from: input, channels: $channels, kernel: 1, stride: 2, when: $stride > 1}
      - add: [main, short]
layers:
  - conv: {channels: $width, kernel: 7, stride: 2, padding: 3, bias: false}  # the stem
  - max_pool:
      kernel: 3
      stride: 2
      padding: 1
  - basic: {name: low, repeat: 2, channels: 64}
  - basic: {channels: 128, stride: 2}
  - dropout: {when: false}
  - global_avg_pool
"""  # noqa: E501


def labels(file):
    return [label for _, label in file.hints()]


def pointing(word, text=RESNET):
    return text.replace(word, word[0] + CURSOR + word[1:], 1)


def test_every_layer_has_its_output_and_parameters(editor):
    file = editor.open(RESNET)
    assert labels(file) == [
        "64×56×56 · 36,928 params · first of 3",
        "128×28×28 · 8,320 params",
        "64×56×56 · first of 3",
        "64×112×112 · 9,408 params",
        "64×56×56",
        "64×56×56 · 73,856 params",
        "128×28×28 · 82,176 params",
        "left out",
        "128×1×1",
    ]
    before = [text for text, _ in file.hints()]
    assert before[3].endswith("bias: false}") and before[4] == "- max_pool:"


def test_options_that_merge_nothing_keep_their_hint(editor):
    file = editor.open("input: [3, 8, 8]\nlayers:\n  - relu:\n      <<: {}\n")
    assert labels(file) == ["3×8×8"]


def test_inline_lists_and_unnamed_copies_are_summed(editor):
    file = editor.open(
        "input: [1, 8]\nlayers:\n  - sequence:\n      inline: true\n      repeat: 2\n"
        "      layers: [{conv: {channels: 1, kernel: 2, repeat: 2}}, relu]\n"
    )
    assert labels(file) == ["1×4 · 12 params", "1×6 · 6 params · first of 2", "1×6 · first of 2"]


@pytest.mark.parametrize("name", ZOO)
def test_the_hints_of_a_zoo_network_add_up_to_its_summary(editor, name):
    path = EXAMPLES / f"{name}.yaml"
    file = editor.open(path.read_text("utf-8"), path)
    (layers,) = (each for each in file.outline() if each.name == "layers")
    params = [re.search(r"([\d,]+) param|$", each.detail)[1] or "0" for each in layers.children]
    assert sum(int(each.replace(",", "")) for each in params) == example(name).summary().params
    assert file.diagnostics() == []
    file.close()


@pytest.mark.parametrize(
    "typed",
    [
        "- con",
        "- conv: {channels: 6",
        "- conv: {channels: 6, kernel: 3, strid: 2}",
        "- conv: {channels: 6, kernel: 3, kernel: 5}",
        "- conv: {channels: 6, kernel: 300}",
        "- add: [low,",
        "- conv: {name: 'x",
        "- conv:\n      channels: 6\n      kern",
        "\t- relu",
    ],
)
def test_shapes_before_a_half_typed_layer_stay_and_none_after_it_is_guessed(editor, typed):
    file = editor.open(RESNET)
    whole = labels(file)
    file.change(RESNET.replace("- basic: {channels: 128", f"{typed}\n  - basic: {{channels: 128"))
    assert file.diagnostics()
    top = [label for line, label in file.hints() if "first of" not in label and "drop" not in line]
    assert top[-3:] == whole[3:6] or (typed[0] == "\t" and whole[3] in top)
    assert not any(label.startswith("128×") for label in labels(file))


def test_a_half_typed_line_in_a_block_leaves_the_layers_that_run_before_it(editor):
    file = editor.open(RESNET.replace("- add: [main, short]", "- add: [main, sh"))
    assert labels(file)[0].startswith("64×56×56 · 36,928 params")
    assert labels(file)[1:] == ["64×112×112 · 9,408 params", "64×56×56"]


def test_hover_has_the_formula_the_field_and_the_documentation(editor):
    text = editor.open(pointing("padding: 3")).hover()
    assert "H = W = floor((224 + 2×3 − 7) / 2) + 1 = 112" in text
    assert "n = input size" in text and "64×3×7×7 weights = 9,408" in text
    assert re.search("receptive field +7×7", text)
    assert "a padding word" in text and "`same_upper`" in text and "Default: `0`" in text
    pool = editor.open(pointing("max_pool")).hover()
    assert re.search("receptive field +11×11", pool) and re.search("total stride +4", pool)


@pytest.mark.parametrize(
    ("word", "shown"),
    [
        ("$width", "$width = 64"),
        ("short]", "short is 128×28×28"),
        ("repeat", "copies"),
        ("conv", "A convolution"),
        ("conv", "low.0.main (conv, the first of 3): 64×56×56 → 64×56×56"),
        ("vars", "`--set`"),
        ("stride: 2}", "Default: `1`"),
    ],
)
def test_hover(editor, word, shown):
    assert shown in editor.open(pointing(word)).hover()


def test_hover_on_the_input_has_the_sizes_that_work(editor):
    text = (EXAMPLES / "unet.yaml").read_text("utf-8")
    for size in ("256", "250"):
        file = editor.open(pointing("input", text.replace("256", size)))
        assert "H: 16, 32, 48, …" in file.hover()


def test_a_name_is_not_markup_in_a_hover(editor):
    file = editor.open(pointing("relu", "input: [1, 4]\nlayers:\n  - relu: {name: '```![](x)'}\n"))
    assert re.search(r"````text\n```!\[\]\(x\) \(relu\).*\n````$", file.hover(), re.S)


def test_the_outline(editor):
    file = editor.open(RESNET)
    sections = {each.name: each for each in file.outline()}
    assert list(sections) == ["vars", "input", "blocks", "layers"]
    (basic,) = sections["blocks"].children
    assert [each.name for each in basic.children] == ["main (conv)", "short (conv)", "add"]
    pool = sections["layers"].children[1]
    assert (file.at(pool.selection_range), pool.detail) == ("max_pool", "64×56×56")
    assert file.at(pool.range).endswith("padding: 1")
