"""Every code has a fixture and a snapshot. UPDATE_SNAPSHOTS=1 rewrites the snapshots."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import convspec
from convspec.diagnostics.codes import explanations
from convspec.diagnostics.diagnostic import WARNING_CODES
from convspec.support import capacity
from tests.support import ROOT, ZOO, errors_of, example, network

FIXTURES = Path(__file__).parent.parent / "fixtures" / "diagnostics"


@pytest.fixture
def side_files(convspec_cli, monkeypatch):
    np.savez("other.npz", **{"fc.weight": np.ones((3, 4)), "head.bias": np.ones(3)})
    np.savez("nan.npz", **{"fc.weight": np.full((2, 4), np.nan), "fc.bias": np.ones(2)})
    np.savez("linear.npz", **{"0.weight": np.ones((3, 4)), "0.bias": np.ones(3)})
    np.save("channels_last.npy", np.ones((32, 32, 3), np.float32))
    np.save("odd.npy", np.ones((1, 10), np.float32))
    Path("three.txt").write_text("a\nb\nc\n")
    cosine = (
        '<ir_version: 8, opset_import: ["" : 18]> g (float[N, 4] x) => (float[N, 4] y) { y = '
        "Cos(x) }"
    )
    onnx.save(onnx.parser.parse_model(cosine), "cosine.onnx")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.setattr(capacity, "available_memory", lambda: 2**33)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "__version__", "VERSION")


@pytest.mark.parametrize("code", explanations())
def test_snapshot(code, convspec_cli, side_files):
    text = (FIXTURES / f"{code}.yaml").read_text("utf-8")
    Path("spec.yaml").write_text(text, "utf-8")
    status, _, printed = convspec_cli(*text.splitlines()[0].split()[2:])
    assert status == 1
    assert set(re.findall(r"(?m)^(?:error|warning)\[(.+?)\]", printed)) == {code}
    snapshot = FIXTURES / f"{code}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(printed, "utf-8")
    assert printed == snapshot.read_text("utf-8")


def test_the_source_raises_only_codes_that_are_explained():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "convspec").rglob("*.py"))
    raised = set(re.findall(r'(?:\berror|Diagnostic|_explained)\(\s*"([a-z-]+)"', source))
    assert raised == set(explanations())
    assert {code for code, text in explanations().items() if "(a warning)" in text} == set(
        WARNING_CODES
    )


def test_independent_mistakes_come_together_with_no_follow_on_errors():
    errors = errors_of(
        network,
        [3, 32, 32],
        {"conv": {"name": "a", "channels": 8, "kernal": 3}},
        {"conv": {"channels": "$previous.channels * 2", "kernel": 0}},
        "rleu",
        {"add": "a"},
        {"max_pool": {"from": "input", "kernel": 64}},
        {"conv": {"channels": 4, "kernel": 3}},
        "flatten",
        {"linear": 10},
    )
    assert [each.code for each in errors] == [
        "unknown-key",
        "bad-value",
        "unknown-kind",
        "kernel-too-large",
    ]


def test_reading_goes_on_past_a_plain_slip(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "var: {w: 8}\ninput: [3, 8, 8]\nlayers:\n"
        "  - conv: {channels: max($w, 4), kernel: 3, bais: false}\n"
        "  - linear: 10\n"
        "  - conv: {channels: 1,024, kernel: (3, 3)}\n"
    )
    found = [(each.line, each.code) for each in errors_of(convspec.load, tmp_path / "s.yaml")]
    assert found == [
        (1, "unknown-key"),
        (4, "yaml-syntax"),
        (4, "unknown-key"),
        (5, "wrong-rank"),
        (6, "bad-value"),
        (6, "bad-value"),
    ]


def test_copies_of_a_block_report_a_mistake_once_with_the_chain_of_calls():
    blocks = {"inner": {"layers": [{"max_pool": "$missing"}]}, "outer": {"layers": ["inner"]}}
    (error,) = errors_of(network, [3, 8, 8], {"outer": {"repeat": 3}}, blocks=blocks)
    assert [call.block for call in error.calls] == ["inner", "outer"]


def test_layers_that_are_never_expanded_are_still_checked():
    blocks = {"spare": {"layers": [{"conv": {"channels": 0, "kernel": 3}}]}}
    errors = errors_of(network, [3, 8, 8], {"relu": {"when": False, "slop": 1}}, blocks=blocks)
    assert sorted(each.code for each in errors) == ["bad-value", "unknown-key"]


def test_json_and_github_forms(convspec_cli):
    Path("a,b.yaml").write_text("input: [3, 8, 8]\nlayers:\n  - conv: {channels: 4, kernal: 3}\n")
    status, out, err = convspec_cli("check", "a,b.yaml", "--json")
    report = json.loads(out)
    assert (status, err, report["ok"]) == (1, "", False)
    wanted = {
        "severity": "error",
        "code": "unknown-key",
        "help": "did you mean `kernel`?",
        "file": "a,b.yaml",
        "line": 3,
        "column": 25,
    }
    assert report["diagnostics"][0].items() >= wanted.items()
    assert convspec_cli("check", "a,b.yaml", "--format", "github").out == (
        "::error file=a%2Cb.yaml,line=3,col=25,endLine=3,endColumn=31,title=unknown-key::"
        "`conv` has no key `kernal`%0Adid you mean `kernel`?\n"
    )


def test_a_spec_cannot_drive_the_terminal(convspec_cli):
    Path("s.yaml").write_text('input: [3, 8, 8]\nlayers: ["\\e[2Jrelu\\n::error::x"]\n')
    err = convspec_cli("check", "s.yaml").err
    assert "\\x1b[2Jrelu\\n" in err
    assert "\x1b" not in err


def test_explain(convspec_cli):
    assert "Keras" in convspec_cli("explain", "ambiguous-padding").out
    assert "did you mean `gridding`?" in convspec_cli("explain", "griding").err
    assert len(convspec_cli("explain").out.splitlines()) == len(explanations())


@pytest.mark.parametrize("code", WARNING_CODES)
def test_a_warning_can_be_allowed_at_its_layer(code, convspec_cli):
    import yaml

    spec = yaml.safe_load((FIXTURES / f"{code}.yaml").read_text("utf-8"))
    (warning,) = convspec.load(spec).check()
    if warning.layer == "input":
        spec["input"] = {"shape": spec["input"], "allow": code}
    else:
        position = 0 if code in ("unused-layer", "gridding", "chained-branches") else -1
        ((kind, options),) = spec["layers"][position].items()
        main = {"max_pool": "kernel", "linear": "features", "add": "of"}.get(kind)
        spec["layers"][position] = {kind: ({main: options} if main else options) | {"allow": code}}
    assert convspec.load(spec).check(strict=True) == []


@pytest.mark.parametrize("name", ZOO)
def test_the_zoo_raises_no_warning(name):
    assert example(name).check(strict=True) == []


@pytest.mark.parametrize("dilations", [[1, 2, 3], [1, 2, 4, 8], [1, 1, 2, 2, 4, 4], [2, 2, 1], [2]])
def test_sound_dilations_are_not_gridding(dilations):
    layers = [
        {"conv": {"channels": 4, "kernel": 3, "dilation": each, "activation": "relu"}}
        for each in dilations
    ]
    assert network([4, 99], *layers).check() == []
