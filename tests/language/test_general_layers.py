"""The general layers, against literal values and modules written by hand."""

import numpy as np
import pytest
import torch
from torch import nn

import convspec
from convspec.weights.initialise import random_weights
from tests.backends.torch_support import assert_faithful
from tests.support import errors_of, network

CONV = {"channels": 4, "kernel": 3, "padding": 1}


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime"])
def test_coordinates_are_the_centres_with_x_first(backend):
    session = network([5, "H=4", "W=4"], "coordinates").session(backend=backend)
    assert session(np.zeros((5, 2, 3), np.float32)).tolist() == [
        [[0.5, 1.5, 2.5], [0.5, 1.5, 2.5]],
        [[0.5, 0.5, 0.5], [1.5, 1.5, 1.5]],
    ]


def test_attention_is_pytorchs_at_any_size():
    net = network(
        [8, "H=4", "W=6"],
        {"reshape": {"name": "heads", "shape": [2, 4, -1]}},
        {"permute": {"name": "rows", "order": [0, 2, 1]}},
        {"matmul": "heads"},
        {"affine": {"scale": 0.5}},
        {"softmax": {"axis": 2}},
        {"matmul": "rows"},
        {"permute": [0, 2, 1]},
        {"reshape": {"like": "input"}},
    )
    assert net.summary().macs == 2 * (2 * 24 * 24 * 4)
    assert [axis.rule for axis in net.sizes().axes] == ["any size"] * 2
    x = torch.randn(3, 8, 5, 7, generator=torch.Generator().manual_seed(0))
    rows = x.reshape(3, 2, 4, 35).mT
    expected = nn.functional.scaled_dot_product_attention(rows, rows, rows).mT.reshape(x.shape)
    for run in (net.session(), net.session(backend="numpy"), net.to_torch()):
        np.testing.assert_allclose(run(x), expected, atol=1e-5)


def test_the_sizes_of_levels_that_are_joined_end_to_end():
    net = network(
        [2, "H=32", "W=32"],
        {"pixel_unshuffle": {"name": "fine", "factor": 2}},
        {"max_pool": {"name": "coarse", "kernel": 2}},
        {"reshape": {"name": "a", "from": "fine", "shape": [8, -1]}},
        {"reshape": {"name": "b", "from": "coarse", "shape": [8, -1]}},
        {"concat": {"name": "all", "of": ["a", "b"], "axis": 1}},
        {"reshape": [2, 4, -1]},
        {"reduce": {"op": "sum", "over": [1]}},
        {"reshape": {"like": "all"}},
    )
    assert net.sizes().axes[0].valid(12) == [4, 6, 8, 10, 12]
    assert net.sizes().axes[0].outputs == {"output": "8 * (2 * (H // 2) + H // 4)"}
    assert net.session()(np.ones((2, 6, 8), np.float32)).tolist() == [[4] * (12 + 2)] * 2


def test_a_constant_holds_its_size_and_is_counted_only_if_learned():
    for learn, params in ((True, 12), (False, 0)):
        constant = {"constant": {"shape": [2, 6], "learn": learn}}
        net = network([2, "L=6"], constant, {"add": "input"})
        assert (net.summary().params, net.sizes().axes[0].valid(99)) == (params, [6])
        assert_faithful(net)


def test_what_does_not_depend_on_the_input_leaves_the_field_as_it_is():
    net = network(
        [2, 9, 9],
        {"conv": CONV | {"name": "seen"}},
        "coordinates",
        {"conv": CONV | {"kernel": 5, "padding": 2}},
        {"add": "seen"},
        {"reduce": {"op": "max", "over": "channels"}},
        {"slice": {"channels": [2, None], "axis": 1}},
        {"upsample": {"scale": 2, "mode": "cubic"}},
        {"softmax": {"axis": 2}},
    )
    fields = [row.receptive_field and row.receptive_field[0] for row in net.summary().layers]
    assert fields == [3, 0, 0, 3, 3, 3, 6, None]
    assert "<html" in net.report()


@pytest.mark.parametrize(
    ("init", "spread"),
    [("kaiming", (2 / 576) ** 0.5), ("xavier", 864**-0.5 * 2**0.5), ("normal", 0.02)],
)
def test_init_by_a_scheme(init, spread):
    torch.manual_seed(0)
    (conv,) = network([64, 8, 8], {"conv": {"channels": 32, "kernel": 3, "init": init}}).to_torch()
    assert conv.weight.std().item() == pytest.approx(spread, rel=0.03)
    assert not conv.bias.any()


def test_init_by_a_number_is_for_training_and_hides_nothing_from_random_weights():
    net = network(
        [2, 5],
        {"scale": {"name": "gain", "init": 1e-6}},
        {"batch_norm": {"name": "norm", "init": 0}},
        {"constant": {"name": "eps", "shape": [1, 1], "init": 0.25}},
        {"add": {"of": "norm", "broadcast": True}},
    )
    state = net.to_torch().state_dict()
    assert state["gain.weight"].tolist() == pytest.approx([1e-6] * 2)
    assert (state["norm.weight"].tolist(), state["eps.weight"].tolist()) == ([0, 0], [[0.25]])
    drawn = random_weights(net.graph)
    assert drawn["gain.weight"].min() > 0.5 and drawn["eps.weight"].tolist() == [[0.25]]


def test_copies_of_a_block_keep_their_own_options():
    layers = [
        {"conv": CONV | {"init": "$init"}},
        {"clamp": ["$low", None]},
        {"activation": "$function"},
        {"reduce": {"op": "$op", "over": [1]}},
        {"slice": {"channels": [1, None]}},
    ]
    uses = [
        {"unit": {"init": "kaiming", "low": 0.5, "function": "log", "op": "sum"}},
        {"unit": {"init": 0.5, "low": 0.25, "function": "log", "op": "sum"}},
        {"unit": {"init": 0.5, "low": 0.25, "function": "sqrt", "op": "l2"}},
    ]
    block = {"args": dict.fromkeys(uses[0]["unit"]), "layers": layers}
    assert_faithful(network([2, 5, 6], *uses, blocks={"unit": block}))


def test_the_channels_of_any_input_of_a_block():
    layers = [{"sequence": [{"linear": "$skip.channels + $main.channels"}]}]
    fuse = {"inputs": ["main", "skip"], "layers": layers}
    use = {"fuse": {"from": ["previous", "input"]}}
    assert network([3], {"linear": 5}, use, blocks={"fuse": fuse}).graph.nodes[-1].shape == (8,)


def test_blocks_args_and_vars_keep_names_that_layers_and_options_have():
    block = {
        "inputs": ["width"],
        "args": {"init": 1, "axis": 2, "broadcast": 3},
        "layers": [{"linear": "$init * $axis * $broadcast * $width"}],
    }
    net = network([3], {"reduce": {"init": 5}}, blocks={"reduce": block}, vars={"width": 7})
    assert net.graph.nodes[-1].shape == (210,)


GATE = {"reduce": {"op": "mean", "over": "channels"}}


@pytest.mark.parametrize(
    ("layers", "code", "words"),
    [
        ([GATE, {"add": "input"}], "channel-mismatch", "`broadcast: true`"),
        ([GATE, {"mul": {"of": "input", "broadcast": False}}], "channel-mismatch", "1×6×8"),
        (
            [{"max_pool": 2}, {"div": {"of": "input", "broadcast": True}}],
            "skip-size-mismatch",
            "3×4",
        ),
        ([GATE, {"concat": {"of": "input", "axis": 1}}], "channel-mismatch", "along axis 1"),
        ([{"softmax": {"axis": 3}}], "wrong-rank", "no axis 3"),
        ([{"softmax": {"axis": -1}}], "bad-value", "0 or more"),
        ([{"softmax": {"dim": 1}}], "unknown-key", "`axis`"),
        ([{"reduce": {"op": "max", "over": [1, 1]}}], "bad-value", "twice"),
        ([{"reduce": {"op": "sum", "over": [2, 3]}}], "wrong-rank", "no batch axis"),
        (["flatten", {"reduce": {"op": "sum", "over": "space"}}], "wrong-rank", "spatial"),
        ([{"permute": [0, 2, 3, 1]}], "wrong-rank", "batch"),
        ([{"permute": [2, 3, 1]}], "bad-value", "in some order"),
        ([{"matmul": "input"}], "matrix-mismatch", "8 columns"),
        ([{"matmul": ["input"] * 3}], "bad-value", "2 operands"),
        ([{"slice": {"channels": [0, 7], "axis": 1}}], "input-too-small", "along axis 1"),
        ([{"slice": [-2, 3]}], "bad-value", "from the end"),
        ([{"slice": [2, -2]}], "channel-mismatch", "2 to -2 of 4"),
        ([{"clamp": [1, 0]}], "bad-value", "low not above high"),
        (
            [{"reshape": [4, -1]}, {"upsample": {"scale": 2, "mode": "cubic"}}],
            "wrong-rank",
            "2 spatial",
        ),
        (
            [{"slice": {"channels": [0, 5], "axis": 1}}, {"reshape": {"like": "input"}}],
            "bad-reshape",
            "160 values",
        ),
        ([{"scale": {"init": "kaiming"}}], "bad-value", "vector"),
        ([{"instance_norm": {"init": 0}}], "conflicting-options", "affine"),
    ],
)
def test_mistakes(layers, code, words):
    (problem,) = errors_of(convspec.load, {"input": [4, 6, 8], "layers": layers})
    assert problem.code == code
    assert words in " ".join([problem.message, problem.help or "", *problem.notes])
