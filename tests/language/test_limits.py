"""A spec is safe to take from a stranger."""

import subprocess
import sys

import numpy as np
import pytest

import convspec
from tests.support import EXAMPLES, errors_of, network

START = "input: [1, 8]\n"
RELU = START + "layers: [relu]\n"


def doubling(template, first):
    return "\n".join([first, *(template.format(n=n, m=n - 1) for n in range(1, 39))]) + "\n"


PAST_A_LIMIT = {
    "file size": (RELU + "#" * 5_000_000, "size of"),
    "nesting": (START + "layers: " + "[" * 100_000, "nesting"),
    "aliases": (
        RELU + "vars:\n" + doubling("  v{n}: &v{n} [*v{m}, *v{m}]", "  v0: &v0 [1]"),
        "aliases",
    ),
    "repeat": (START + "layers: [relu: {repeat: 1000000000}]", "number of layers"),
    "nested repeats": (
        START + "vars: {n: 999}\nlayers: [sequence: {repeat: $n, layers: [relu: {repeat: $n}]}]",
        "number of layers",
    ),
    "doubling blocks": (
        START
        + "layers: [b38]\nblocks:\n"
        + doubling("  b{n}: {{layers: [b{m}, b{m}]}}", "  b0: {layers: [relu]}"),
        "number of layers",
    ),
    "deep blocks": (
        START
        + "layers: [b0]\nblocks:\n"
        + "".join(f"  b{n}: {{layers: [b{n + 1}]}}\n" for n in range(2000)),
        "nesting",
    ),
    "axis": ("input: [1, 99999999999]\nlayers: [relu]", "limit of 2,147,483,647"),
    "growing axis": (START + "layers: [upsample: {scale: 2, repeat: 9999}]", "an axis"),
    "growing channels": (START + "layers: [concat: {of: previous, repeat: 9999}]", "an axis"),
    "stride": (
        START + "layers: [max_pool: {kernel: 2, padding: same_upper, repeat: 9999}]",
        "total stride",
    ),
    "power": (RELU + "vars: {a: 9, b: $a ** $a ** $a ** $a}", "a number"),
    "squaring": (RELU + "vars:\n" + doubling("  v{n}: $v{m} * $v{m}", "  v0: 3"), "a number"),
    "long list": (RELU + "vars:\n  a: 9\n  b: '[0] * 10 ** $a'", "length of this list"),
    "doubling list": (
        RELU + "vars:\n" + doubling("  v{n}: [$v{m}, $v{m}]", "  v0: [1]"),
        "length of this list",
    ),
    "doubling text": (
        RELU + "vars:\n" + doubling("  v{n}: $v{m} + $v{m}", "  v0: ab"),
        "length of this list",
    ),
    "long expression": (
        RELU + "vars: {a: 1, b: " + "$a + " * 9999 + "1}",
        "length of this expression",
    ),
    "deep expression": (
        RELU + "vars: {a: 1, b: " + "-" * 1500 + "$a}",
        "nesting of this expression",
    ),
    "busy expressions": (
        START + "vars: {n: 9000}\nlayers: [relu: {repeat: $n, when: 'len([0] * $n) > 0'}]",
        "work of evaluating",
    ),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_the_refusal_names_the_limit(case, tmp_path):
    text, named = PAST_A_LIMIT[case]
    (tmp_path / "s.yaml").write_text(text)
    error = next(
        each
        for each in errors_of(convspec.load, tmp_path / "s.yaml")
        if each.code == "limit-exceeded"
    )
    assert named in error.message
    assert len(str(error)) < 5000


def test_check_reads_no_other_file_opens_no_connection_and_imports_no_arrays(tmp_path):
    spec = tmp_path / "s.yaml"
    text = (EXAMPLES / "resnet18.yaml").read_text().replace("labels: imagenet", "labels: l.txt")
    spec.write_text(text + "weights: hf://a/b\n")
    script = """
import sys
from convspec.cli import execute
seen = []
sys.addaudithook(lambda event, args: seen.append(f"{event} {args[0] if event == 'open' else ''}"))
assert [execute([command, sys.argv[1]]) for command in ("check", "summary", "sizes")] == [0, 0, 0]
assert not [each for each in seen if each.startswith(("socket.", "subprocess.")) or "l.txt" in each]
assert any("s.yaml" in each for each in seen)
assert not {"numpy", "onnx", "onnxruntime", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, spec], check=True, capture_output=True)


def test_a_network_too_big_for_memory_is_summarised_but_not_built(tmp_path):
    net = network([3, 20_000, 20_000], "flatten", {"linear": 1_000_000})
    assert net.summary().params == 1_200_000_001_000_000
    assert (
        errors_of(net.compile, tmp_path / "m.onnx", random_weights=True)[0].code == "out-of-memory"
    )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("backend", ["onnxruntime", "numpy"])
def test_a_run_too_big_for_memory_is_refused(backend):
    session = network([1, "H=2", "W=2"], {"upsample": 20_000}).session(backend=backend)
    assert errors_of(session, np.ones((1, 500, 500), np.float32))[0].code == "out-of-memory"


def test_ten_thousand_layers():
    net = network(
        [2, 5], {"sequence": {"repeat": 5000, "layers": [{"affine": {"shift": 1}}, "relu"]}}
    )
    assert len(net.summary().layers) == 10_000
    assert (net.session(backend="numpy")(np.zeros((2, 5))) == 5000).all()
