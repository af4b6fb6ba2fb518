"""`parallel` and `otherwise`, and the warnings for a spec that leaves them unsaid."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import convspec
from convspec.weights.initialise import random_weights
from tests.support import errors_of, network, relative_error

X = torch.randn(2, 4, 9, generator=torch.Generator().manual_seed(0))


def codes(net):
    return [each.code for each in net.diagnostics]


def aspp(*before, join="br.*", **options):
    conv = {"name": "br", "repeat": 3, "channels": 4, "kernel": 3, "dilation": "$i + 1"}
    return network(
        [4, 9], *before, {"conv": conv | {"padding": "same"} | options}, {"concat": join}
    )


def on_every_back_end(net, weights):
    return [
        net.session(weights)(X.numpy()),
        net.session(weights, backend="numpy")(X.numpy()),
        net.to_torch(weights)(X).detach(),
    ]


@pytest.mark.parametrize("source", [{}, {"from": "previous"}, {"from": "stem"}])
def test_parallel_copies_all_read_one_tensor(source):
    net = aspp({"tanh": {"name": "stem"}}, parallel=True, **source)
    weights = random_weights(net.graph)
    w = {name: torch.from_numpy(each) for name, each in weights.items()}
    branches = [
        F.conv1d(X.tanh(), w[f"br.{i}.weight"], w[f"br.{i}.bias"], padding=i + 1, dilation=i + 1)
        for i in range(3)
    ]
    assert not net.diagnostics
    for actual in on_every_back_end(net, weights):
        assert relative_error(actual, torch.cat(branches, 1)) < 1e-5


def test_parallel_copies_see_the_channels_before_them_all():
    net = aspp(parallel=True, channels="$previous.channels * 2", when="$i != 2")
    assert net.graph.outputs["output"].shape == (16, 9)


def test_the_name_of_parallel_copies_is_the_last_that_is_placed():
    net = aspp(parallel=True, channels="$i + 1", when="$i != 2", join=["br", "br.0", "previous"])
    assert net.graph.outputs["output"].shape == (5, 9)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"from": "input"}, ["chained-branches"]),
        ({"from": "input", "parallel": False}, []),
        ({"from": "input", "allow": "chained-branches"}, []),
        ({"from": "input", "repeat": 1}, []),
        ({"from": "input", "join": ["br", "input"], "activation": "relu"}, []),
        ({"from": "['input', 'br.0', 'br.0'][$i]"}, []),
        ({}, []),
    ],
)
def test_a_chain_that_reads_as_branches_warns(options, expected):
    assert codes(aspp(**options)) == expected


def optional(join="add", of=("a", "c", "b"), **options):
    def scale(name, factor, **more):
        return {"affine": {"name": name, "from": "input", "scale": factor, **more}}

    layers = [scale("a", 2), scale("c", 4), scale("b", 8, **{"when": False} | options)]
    return convspec.load({"input": [4, 9], "layers": [*layers, {join: list(of)}]}, check=False)


@pytest.mark.parametrize(
    ("options", "factor", "expected"),
    [
        ({}, 7, ["left-out-operand"]),
        ({"otherwise": "pass"}, 7, []),
        ({"otherwise": "omit"}, 6, []),
        ({"otherwise": "omit", "when": True}, 14, []),
        ({"otherwise": "omit", "when": True, "repeat": 0}, 6, []),
        ({"otherwise": "omit", "repeat": 2, "of": ["a", "c", "b.*"]}, 6, []),
        ({"otherwise": "omit", "of": ["b"]}, 4, ["unused-layer"]),
        ({"otherwise": "omit", "of": ["b", "c"], "join": "concat"}, 4, ["unused-layer"]),
        ({"otherwise": "omit", "join": "sub"}, -2, []),
        ({"of": ["c", "b"]}, 5, ["unused-layer"]),
    ],
)
def test_a_branch_that_is_left_out(options, factor, expected):
    net = optional(**options)
    assert codes(net) == expected
    for actual in on_every_back_end(net, {}):
        assert np.allclose(actual, factor * X, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"join": "sub", "of": ["b", "a", "c"]}, "cannot omit its first operand"),
        ({"of": ["b", "b"]}, "every operand"),
        ({"otherwise": "skip"}, "`pass` or `omit`"),
    ],
)
def test_what_cannot_be_omitted(options, cause):
    assert cause in errors_of(optional(**{"otherwise": "omit"} | options).check)[0].message


@pytest.mark.parametrize("option", [{"parallel": True}, {"otherwise": "omit"}])
def test_each_needs_its_companion(option):
    assert "means nothing without" in errors_of(network, [4], {"relu": option})[0].message


@pytest.mark.parametrize("arg", ["parallel", "Otherwise"])
def test_an_arg_with_a_new_options_name_keeps_its_meaning(arg):
    blocks = {"wide": {"args": {arg: 1}, "layers": [{"linear": f"${arg}"}, "relu"]}}
    net = network([4], {"wide": {arg: 7, "repeat": 2}}, blocks=blocks)
    assert net.graph.params == 5 * 7 + 8 * 7


def test_copies_cannot_share_with_themselves():
    assert errors_of(aspp, parallel=True, share="br")[0].code == "share-mismatch"
