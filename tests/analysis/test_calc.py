"""`calc`, against published figures and PyTorch."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st

import convspec
from convspec import calc
from tests.support import ROOT, errors_of, network

sizes, kernels, strides = st.integers(1, 11), st.integers(1, 4), st.integers(1, 3)
paddings, dilations = st.integers(0, 3), st.integers(1, 3)


def pairs(values):
    return st.tuples(values, values)


def valid(kind, size, **options):
    try:
        return calc(kind, size, **options)
    except convspec.SpecError:
        assume(False)


def evaluated(formula):
    python = formula.replace("×", "*").replace("−", "-")
    return eval(python, {"floor": math.floor, "ceil": math.ceil})


def random(*shape):
    return torch.from_numpy(np.random.default_rng(shape).standard_normal(shape))


def filled(entries, kernel):
    return torch.tensor(
        [[0 if each is None else kernel.ravel()[each] for each in row] for row in entries],
        dtype=torch.float64,
    )


@pytest.mark.parametrize(
    ("kind", "size", "options", "output"),
    [
        ("conv", "7x7", {"kernel": 3, "dilation": 2}, (1, 3, 3)),
        ("conv", "1x96x96", {"kernel": 8, "channels": 400}, (400, 89, 89)),
        ("conv", "5x5", {"kernel": 3, "padding": "full"}, (1, 7, 7)),
        ("conv", 9, {"kernel": 3}, (1, 7)),
        ("Conv2d", "9", {"kernel": "3"}, (1, 7, 7)),
        ("conv1d", "4x9", {"kernel": 3}, (4, 7)),
        ("conv3d", "4x5x6", {"kernel": 3}, (1, 2, 3, 4)),
        ("conv", (3, 8, 9), {"kernel": "(3, 5)", "padding": "1x0"}, (3, 8, 5)),
        ("conv", "3,8,9", {"kernel": "3,5", "padding": "[[0,1],[2,0]]"}, (3, 7, 7)),
        ("MaxPool", "3x6x6", {"kernel": 2}, (3, 3, 3)),
        ("max_pool", 12, {"kernel": 1, "stride": 2, "ceil_mode": True}, (1, 6)),
        ("conv-transpose", "7x7", {"kernel": 3, "padding": "full"}, (1, 5, 5)),
    ],
)
def test_known_sizes_however_they_are_typed(kind, size, options, output):
    assert calc(kind, size, **options).output == output


def test_known_costs():
    assert calc("conv", "3x6x6", kernel=4, channels=2).params == 98
    assert calc("conv", "3x32x32", kernel=3, channels=64, padding=1).params == 1792
    assert calc("conv", "8x5x5", kernel=3, groups="depthwise", bias=False).params == 72
    assert calc("conv_transpose", "3x2x2", kernel=2, stride=2, channels=1).macs == 48


@given(sizes, kernels, strides, paddings, dilations, st.booleans())
def test_a_pools_printed_formula_gives_pytorchs_size(size, kernel, stride, padding, dilation, ceil):
    options = {"stride": stride, "padding": padding, "dilation": dilation, "ceil_mode": ceil}
    result = valid("max_pool", size, kernel=kernel, **options)
    expected = F.max_pool1d(torch.zeros(1, 1, size), kernel, **options).shape[-1]
    assert evaluated(result.axes[0].formula()[1]) == expected
    assert network(
        result.output, {"conv_transpose": dict(result.reverse.options)}
    ).summary().outputs["output"] == (1, size)


@given(sizes, kernels, strides, pairs(paddings), dilations)
def test_a_convolutions_formula_border_and_reverse(size, kernel, stride, padding, dilation):
    options = {"stride": stride, "dilation": dilation}
    result = valid("conv", size, kernel=kernel, padding=[list(padding)], **options)
    x = torch.zeros(1, 1, size, requires_grad=True)
    y = F.conv1d(F.pad(x, padding), torch.ones(1, 1, kernel), **options)
    assert evaluated(result.axes[0].formula()[1]) == y.shape[-1]
    y.sum().backward()
    assert not x.grad[0, 0, size - result.axes[0].dropped :].any()
    restored = calc("conv_transpose1d", result.output, **result.reverse.options)
    assert restored.output == (1, size)
    assert evaluated(restored.axes[0].formula()[1]) == size


@given(sizes, kernels, strides, paddings, dilations, st.integers(0, 2))
def test_a_transposed_layer_equals_its_direct_form(size, kernel, stride, padding, dilation, extra):
    options = {"stride": stride, "padding": padding, "dilation": dilation, "output_padding": extra}
    result = valid("conv_transpose", size, kernel=kernel, **options)
    x, weight = random(1, 1, size), random(1, 1, kernel) + 2
    direct = result.to_json()["direct"]
    spread = torch.zeros(1, 1, *direct["input"], dtype=torch.float64)
    spread[..., :: direct["zeros_between"][0] + 1] = x
    before, after = np.broadcast_to(np.ravel(direct["padding"]), 2).tolist()
    padded = F.pad(F.pad(spread, (20, 20)), (before - 20, after - 20))
    actual = F.conv1d(padded, weight.flip(-1), dilation=direct.get("dilation", 1))
    torch.testing.assert_close(actual, F.conv_transpose1d(x, weight, **options))
    counts = F.conv_transpose1d(torch.ones(1, 1, size), torch.ones(1, 1, kernel), **options)
    assert result.axes[0].overlaps(100) == counts[0, 0].tolist()


@given(pairs(st.integers(1, 7)), pairs(kernels), pairs(strides), pairs(paddings), pairs(dilations))
def test_the_matrix_and_its_transpose_are_the_two_layers(size, kernel, stride, padding, dilation):
    options = {"stride": stride, "padding": padding, "dilation": dilation}
    result = valid("conv", size, kernel=kernel, **options)
    assume(math.prod(result.output) <= 144)
    x, y, weight = random(1, 1, *size), random(1, *result.output) + 1, random(1, 1, *kernel) + 2
    matrix = result.matrix()
    expected = F.conv2d(x, weight, **options)
    torch.testing.assert_close(filled(matrix.entries, weight) @ x.ravel(), expected.ravel())
    extra = result.reverse.options["output_padding"]
    expected = F.conv_transpose2d(y, weight, output_padding=extra, **options)
    torch.testing.assert_close(filled(matrix.transpose, weight) @ y.ravel(), expected.ravel())
    transposed = calc("conv_transpose", result.output, **result.reverse.options)
    assert transposed.matrix().entries == matrix.entries


def test_the_guides_matrix(convspec_cli):
    out = convspec_cli("calc", "conv", "--input", "4x4", "--kernel", 3, "--matrix").out
    assert "C, 4×16" in out
    assert "Cᵀ, 16×4" in out
    assert "  a b c · d e f · g h i · · · · ·\n  · a b c · d e f · g h i · · · ·\n" in out


def test_the_text(convspec_cli):
    status, out, err = convspec_cli(
        *["calc", "conv", "-i", "3x24x23", "-k", "3", "-s", "2", "-c", "16"]
    )
    assert status == 0
    assert "warning[dropped-border]" in err
    assert "allow" not in err
    assert out.splitlines() == [
        "conv: {channels: 16, kernel: 3, stride: 2}",
        "3×24×23 → 16×11×11",
        "",
        "size         o = floor((n + 2p − k) / s) + 1",
        "             H = floor((24 + 2×0 − 3) / 2) + 1 = 11",
        "             W = floor((23 + 2×0 − 3) / 2) + 1 = 11",
        "where        o = output size, n = input size, k = kernel",
        "             s = stride, p = padding on each side",
        "dropped      the last 1 row of the input",
        "parameters   16×3×3×3 weights + 16 biases = 448",
        "MACs         16×3×3×3 weights at 11×11 positions = 52,272",
        "restored by  conv_transpose: {channels: 3, kernel: 3, stride: 2, padding: 0, "
        "output_padding: [1, 0]}",
        (
            "which is     conv: {kernel: 3, stride: 1, padding: [[2, 3], [2, 2]]} with the "
            "kernel flipped"
        ),
        "             after putting 1 zero between its inputs, which makes them 21×21",
    ]


def test_json(convspec_cli):
    command = "calc conv --input 6 --kernel 3 --stride 2 --padding same_upper --json --matrix"
    data = json.loads(convspec_cli(*command.split()).out)
    assert (data["output"], data["params"], data["macs"]) == ([1, 3], 4, 9)
    assert data["axes"][0]["padding"] == [0, 1]
    assert data["matrix"]["C"][-1] == [None, None, None, None, 0, 1]


@pytest.mark.parametrize(
    ("kind", "size", "wanted", "given", "classic"),
    [
        ("conv", (32, 32), 16, {}, {"kernel": 3, "stride": 2, "padding": 1}),
        ("conv", (224, 224), 14, {}, {"kernel": 16, "stride": 16, "padding": 0}),
        ("conv", (227, 227), 55, {"kernel": 11}, {"stride": 4, "padding": 0}),
        ("conv", (28, 28), 28, {"kernel": 3, "dilation": 4}, {"stride": 1, "padding": 4}),
        ("conv", (28, 28), 24, {"padding": "valid"}, {"kernel": 5, "stride": 1}),
        ("conv", (28, 28), 14, {"padding": "half"}, {"kernel": 3, "stride": 2}),
        ("conv", (32, 20), (16, 5), {}, {"kernel": [2, 4], "stride": [2, 4]}),
        ("max_pool", (112, 112), 56, {}, {"kernel": 3, "stride": 2, "padding": 1}),
        ("conv_transpose", (7, 7), 14, {}, {"kernel": 4, "stride": 2, "padding": 1}),
        ("conv_transpose", (12, 12), 24, {"kernel": 3}, {"padding": 1, "output_padding": 1}),
    ],
)
def test_every_listed_setting_reaches_the_wanted_size(kind, size, wanted, given, classic):
    found = [each.options for each in calc(kind, size, output_size=wanted, **given).found]
    assert any(classic.items() <= options.items() for options in found)
    for options in found:
        assert given.items() <= options.items()
        module = network([1, *size], {kind: options}).to_torch()
        assert module(torch.zeros(1, 1, *size)).shape[2:] == tuple(np.broadcast_to(wanted, 2))


@pytest.mark.parametrize("flag", ["--output-size", "--to", "--output"])
def test_a_wanted_size_on_the_command_line(convspec_cli, tmp_path, flag):
    out = convspec_cli("calc", "--input", "3x32x32", flag, "8x16x16", "--json").out
    first = {"channels": 8, "kernel": 2, "stride": 2, "padding": 0, "warnings": []}
    assert json.loads(out)["settings"][0] == first
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("conv -i 5x5 -k 7", "kernel-too-large", "7 or more"),
        ("conv -i 5x5 -k 0", "bad-value", "`kernel`"),
        ("conv -i 5x5 -k 3 -p=-1", "bad-value", "`padding`"),
        ("conv -i 5xa -k 3", "bad-value", "input"),
        ("conv -i 5x5", "missing-option", "kernel"),
        ("conv -i 5x5 -k 3 -s 2 -p same", "ambiguous-padding", "same_upper"),
        ("conv -i 3x5x5 -k 3 -g 2", "not-divisible", "3 input channels"),
        ("conv2d -i 1x3x5x5 -k 3", "wrong-rank", "batch"),
        ("conv -i 5x5 -k 3 --ceil-mode", "unknown-key", "ceil_mode"),
        ("max_pool -i 5x5 -k 2 -p 2", "bad-value", "half"),
        ("max_pool -i 4x4 -k 2 --matrix", "conflicting-options", "pool"),
        ("conv_transpose -i 4 -k 2 --output-padding 1", "bad-value", "stride"),
        ("deconv -i 5x5 -k 3", "unknown-kind", "write `conv_transpose`"),
        ("conv -i 5x5 --to 50", "bad-value", "conv_transpose"),
        ("conv -i 5x5 --to 3 --matrix", "conflicting-options", "list"),
        ("conv -i 3x8x8 --channels 3 --to 8x4x4", "conflicting-options", "gives 3 channels"),
        ("conv -i 13x13 -k 3 --matrix", "limit-exceeded", "144"),
        ("conv -i 99999999999 -k 3", "limit-exceeded", "limit"),
    ],
)
def test_mistakes(convspec_cli, command, code, words):
    status, out, err = convspec_cli("calc", *command.split())
    assert (status, out) == (1, "")
    assert f"error[{code}]" in err
    assert words in err
    assert "-->" not in err


def test_another_frameworks_option_gets_ours():
    assert errors_of(calc, "conv", 5, kernel_size=3)[0].help == "write `kernel`"


def test_huge_sizes_allocate_nothing():
    result = calc("conv_transpose", 2**20, kernel=2**30, stride=2)
    assert "1 1 2 2 3 3" in str(result)


def test_the_text_needs_no_numpy():
    script = (
        "import sys; from convspec import cli;"
        "cli.execute('calc -i 4x4 -k 3 --matrix'.split()); cli.execute('calc -i 8 --to 4'.split());"
        "sys.exit(bool({'numpy', 'onnx', 'torch', 'PIL'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, capture_output=True)
