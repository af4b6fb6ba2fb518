"""Completion, and go to definition."""

import pytest

from convspec.language.kinds import KINDS
from convspec.language.models import CommonOptions

SPEC = """\
vars: {width: 8, depth: 2}
input: [3, 16, 16]
blocks:
  gate:
    args: {size: 3}
    layers:
      - conv: {name: inner, channels: $width, kernel: $size, padding: same}
      - relu: {name: spare, when: false}
      IN_GATE
  unused:
    inputs: [low, high]
    layers:
      - relu: {name: first}
      IN_UNUSED
layers:
  - conv: {name: stem, channels: $width, kernel: 1}
  - gate: {name: stack, repeat: $depth}
  - relu: {repeat: 2, name: "'act' + str($i)"}
  AT_TOP
  - relu: {name: later}
AT_END
"""


def spec(**places):
    text = SPEC
    for place in ("in_gate", "in_unused", "at_top", "at_end"):
        text = text.replace(place.upper(), places.get(place, ""))
    return text


def test_kinds_and_blocks(editor):
    for typed in ("- ‸", "- co‸", "- sequence: [relu, ‸"):
        offered = editor.open(spec(at_top=typed)).completions()
        assert set(offered) == {*KINDS, "gate", "unused"}
    texts = [offered[kind].text_edit.new_text for kind in ("conv", "relu", "gate", "unused")]
    assert texts == ["conv: ", "relu", "gate: ", "unused"]
    assert "convolution" in offered["conv"].documentation.value


def test_the_options_of_every_kind(editor):
    file = editor.open(spec())
    for kind, layer in KINDS.items():
        offered = file.change(f"input: [1, 4]\nlayers:\n  - {kind}: {{‸}}\n").completions()
        assert set(offered) == {*layer.readers(), *CommonOptions.readers()}, kind
        assert all(each.documentation.value for each in offered.values()), kind


@pytest.mark.parametrize(
    "typed",
    [
        "- conv: {channels: 4, ‸}",
        "- conv: {channels: 4, ker‸",
        "- Conv2d: {‸channels: 4, channels: 4}",
        "- conv:\n      channels: 4\n      ‸",
        "- conv:\n      ker‸\n      channels: 4",
        "- conv: {channels: 4,\n      ‸}",
    ],
)
def test_options_in_any_layout_leave_out_those_written(editor, typed):
    offered = editor.open(spec(at_top=typed)).completions()
    assert "kernel" in offered and "channels" not in offered and "relu" not in offered


@pytest.mark.parametrize(
    ("place", "typed", "labels"),
    [
        ("at_top", "- conv: {padding_mode: ‸}", "zeros reflect replicate circular"),
        ("at_top", "- conv: {bias: t‸", "true false"),
        ("at_top", "- add: ‸", "previous act1 act0 stack stem input"),
        ("at_top", "- concat: [stem, ‸", "previous act1 act0 stack stem input"),
        ("at_top", "- crop: {like: stack.‸}", "0 1 *"),
        ("at_top", "- add: stack.*.‸", "inner"),
        ("at_top", "- sequence: [{relu: {name: a}}, {add: ‸",
         "a previous act1 act0 stack stem input"),
        ("in_gate", "- relu: {from: ‸}", "previous spare inner input"),
        ("in_unused", "- add: ‸", "previous first high low input"),
        ("at_end", "outputs: [‸]", "previous later act1 act0 stack stem input"),
        ("at_end", "outputs: {box: {from: stack.‸", "0 1 *"),
        ("at_end", "outputs: {box: {‸}}", "from task labels"),
        ("at_end", "task: ‸", "classes tags mask image audio boxes values"),
        ("at_end", "task: {boxes: {format: ‸", "cxcywh xyxy"),
        ("at_end", "weights: {file: a.pt, ‸}", "key prefix ignore rename"),
        ("at_top", "- relu: {when: false, otherwise: ‸}", "pass omit"),
        ("in_unused", "- linear: $‸",
         "$width $depth $input.channels $previous.channels $low.channels $high.channels"),
        ("at_end", "budget:\n  ‸", "params macs memory"),
        ("at_top", "- linear: 2 * $‸", "$width $depth $input.channels $previous.channels"),
        ("in_gate", '- linear: {repeat: 2, features: "max(1, $w‸',
         "$width $depth $size $i $input.channels $previous.channels"),
        ("at_top", "- relu # ‸", ""),
        ("at_top", "- relu: {name: ‸}", ""),
    ],
)  # fmt: skip
def test_exactly_these_are_offered(editor, place, typed, labels):
    assert set(editor.open(spec(**{place: typed})).completions()) == set(labels.split())


def test_a_blocks_args_and_the_top_level(editor):
    assert {"size", "repeat"} < set(editor.open(spec(at_top="- gate: {‸}")).completions())
    offered = set(editor.open(spec(at_end="ou‸")).completions())
    assert "outputs" in offered and "layers" not in offered


@pytest.mark.parametrize(
    ("typed", "label", "result"),
    [
        ("- conv: {ker‸nal: 3}", "kernel", "- conv: {kernel: 3}"),
        ("- max_‸", "max_pool", "- max_pool: "),
        ("- add: stack.0.in‸", "inner", "- add: stack.0.inner"),
        ("- linear: 2*$input.‸", "$input.channels", "- linear: 2*$input.channels"),
    ],
)
def test_a_completion_replaces_the_word(editor, typed, label, result):
    file = editor.open(spec(at_top=typed))
    assert file.edited([file.completions()[label].text_edit]) == spec(at_top=result)


@pytest.mark.parametrize(
    ("place", "typed", "line"),
    [
        ("at_top", "- ga‸te", "gate:"),
        ("at_top", "- gate: {si‸ze: 5}", "args: {size: 3}"),
        ("at_top", "- linear: 2 * $wi‸dth", "vars: {width: 8, depth: 2}"),
        ("in_gate", "- max_pool: $s‸ize", "args: {size: 3}"),
        ("at_top", "- add: s‸tack.1.inner", "- gate: {name: stack, repeat: $depth}"),
        ("at_top", "- add: stack.*.in‸ner", "- conv: {name: inner,"),
        ("at_top", "- add: ac‸t1", "- relu: {repeat: 2,"),
        ("at_top", "- add: ‸0", None),
        ("in_unused", "- add: fi‸rst", "- relu: {name: first}"),
        ("in_gate", "- add: st‸em", None),
        ("at_top", "- add: la‸ter", None),
        ("at_end", "outputs: la‸ter", "- relu: {name: later}"),
    ],
)
def test_definitions(editor, place, typed, line):
    file = editor.open(spec(**{place: typed}))
    found = file.definition()
    assert bool(found) == bool(line)
    if found:
        assert found.uri == file.uri
        assert file.text.split("\n")[found.range.start.line].strip().startswith(line)
