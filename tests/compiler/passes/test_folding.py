"""The passes that drop a layer, or fold it into a neighbour."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convspec
from convspec.compiler.passes import (
    drop_identities,
    fold_backward,
    fold_forward,
    fold_pads,
    run_passes,
)
from convspec.weights.initialise import random_weights
from tests.compiler.passes.support import (
    conv,
    conv_options,
    declines,
    ops_of,
    per_axis,
    rewritten,
    scalings,
    shapes,
)
from tests.support import network

FEWER = settings(max_examples=settings().max_examples // 2)
IDENTITIES = [
    "identity",
    "dropout",
    "affine",
    {"pad": 0},
    {"slice": [0, 4]},
    {"upsample": 1},
    {"crop": {"like": "input"}},
]


@FEWER
@given(shapes(), st.lists(st.sampled_from([*IDENTITIES, "tanh"]), min_size=1, max_size=5))
def test_identities_are_dropped(shape, layers):
    assert ops_of(rewritten(drop_identities, network(shape, *layers))).total() == layers.count(
        "tanh"
    )


def test_dead_layers_are_dropped():
    net = network([4, 5], conv(), {"relu": {"from": "input"}})
    assert ops_of(rewritten(drop_identities, net)) == {"Activation": 1}


@pytest.mark.parametrize(
    "layer",
    [
        {"crop": 8},
        {"upsample": {"size": 8}},
        {"adaptive_avg_pool": 8},
        {"upsample": {"scale": 1.1, "mode": "linear"}},
        {"affine": {"shift": [0, 0, 0, 1]}},
    ],
)
def test_a_layer_that_only_keeps_the_declared_shape_stays(layer):
    assert declines(drop_identities, network([4, "L=8"], layer))


@FEWER
@given(st.data(), shapes())
def test_pads_are_folded(data, shape):
    rank = len(shape) - 1
    amounts = per_axis(rank, per_axis(2, st.integers(0, 3)))
    pads = [{"pad": {"amount": each}} for each in data.draw(st.lists(amounts, min_size=1))[:2]]
    layer = conv(padding=data.draw(amounts), **data.draw(conv_options(rank)))
    assert ops_of(rewritten(fold_pads, network(shape, *pads, layer))) == {"Conv": 1}


def test_a_pad_is_folded_into_same_upper_on_a_fixed_axis():
    net = network([4, 8], {"pad": 1}, conv(stride=2, padding="same_upper"))
    assert ops_of(rewritten(fold_pads, net)) == {"Conv": 1}


@pytest.mark.parametrize(
    ("pad", "reader"),
    [
        ({"mode": "reflect"}, conv()),
        ({"value": 1}, conv()),
        ({}, conv(padding=1, padding_mode="replicate")),
        ({}, conv(stride=2, padding="same_upper")),
        ({}, {"max_pool": 3}),
        ({}, {"conv_transpose": {"channels": 4, "kernel": 3}}),
    ],
)
def test_pads_that_stay(pad, reader):
    assert declines(fold_pads, network([4, "L=8"], {"pad": {"amount": 1, **pad}}, reader))


@FEWER
@given(st.data(), shapes(), st.sampled_from(["conv", "conv_transpose", "linear"]), scalings(1))
def test_scalings_are_folded_backward(data, shape, kind, run):
    if kind == "linear":
        shape, options = [6], {"features": 4, "bias": data.draw(st.booleans())}
    else:
        options = {"channels": 4, "padding": 1, **data.draw(conv_options(len(shape) - 1))}
    assert ops_of(rewritten(fold_backward, network(shape, {kind: options}, *run))).total() == 1


def test_a_norm_is_folded_through_dropout_and_into_a_fixed_filter():
    net = network(
        [2, 8], {"conv": {"weight": [1, -2, 1]}}, "dropout", {"batch_norm": {"name": "bn"}}
    )
    (_, folded) = rewritten(run_passes, net).nodes
    assert (folded.scope.path, folded.layer_name) == ("0", "bn")


@pytest.mark.parametrize(
    "net",
    [
        network([4, 8], conv(), "relu", "batch_norm"),
        network([4, 8], conv(), "instance_norm"),
        network([4, 8], conv(name="c"), "batch_norm", {"mul": "c"}),
        network([4, 8], conv(name="c"), {"batch_norm": {"name": "n"}}, outputs=["c", "n"]),
        network([4, 8], conv(name="c"), "batch_norm", "relu", conv(share="c"), "batch_norm"),
        network([4, 8], conv(name="c"), "batch_norm", "relu", conv(share="c")),
    ],
)
def test_scalings_that_are_not_folded_backward(net):
    assert declines(fold_backward, net)


@pytest.mark.parametrize("rewrite", [fold_backward, fold_forward])
def test_shared_weights_stay_shared(rewrite):
    unit = ["batch_norm", conv(), "batch_norm", "relu"]
    first = {"sequence": {"name": "first", "layers": unit}}
    graph = rewritten(
        rewrite, network([4, 9], first, {"sequence": {"share": "first", "layers": unit}})
    )
    assert ops_of(graph)["BatchNorm"] == 2
    assert sum(each.role == "kernel" for each in graph.owners) == 1


@FEWER
@given(st.data(), shapes(), scalings(1), st.sampled_from(["zeros", "reflect", "circular"]))
def test_scalings_are_folded_forward(data, shape, run, mode):
    options = data.draw(conv_options(len(shape) - 1))
    layer = conv(8, padding=int(mode != "zeros"), padding_mode=mode, **options)
    assert ops_of(rewritten(fold_forward, network(shape, *run, layer))) == {"Conv": 1}


@pytest.mark.parametrize(
    "layers",
    [
        ["scale", conv(padding=1)],
        ["batch_norm", "flatten", {"linear": 3}],
        ["flatten", "batch_norm", {"linear": 3}],
        ["batch_norm", "global_avg_pool", "flatten", {"linear": 3}],
        [{"batch_norm": {"name": "n"}}, conv(name="a"), conv(**{"from": "n"}), {"mul": "a"}],
    ],
)
def test_other_ways_forward(layers):
    left = ops_of(rewritten(fold_forward, network([4, 5, 6], *layers)))
    assert not left.keys() & {"BatchNorm", "ChannelScale"}


def test_the_input_s_normalisation_is_folded_into_an_unpadded_stem():
    net = network({"shape": [2, 8], "mean": [120, 110], "std": [60, 50]}, conv())
    assert ops_of(rewritten(fold_forward, net)) == {"Conv": 1}


@pytest.mark.parametrize(
    "net",
    [
        network([4, 8], "batch_norm", conv(padding=1)),
        network([4, 8], "batch_norm", conv(padding="causal")),
        network([4, "L=9"], "batch_norm", conv(stride=3, padding="same_upper")),
        network([4, 8], "batch_norm", "global_max_pool", conv(kernel=1)),
        network([4, 8], {"batch_norm": {"name": "n"}}, conv(kernel=1), {"mul": "n"}),
        network([4, 8], {"batch_norm": {"name": "n"}}, conv(name="c"), outputs=["c", "n"]),
        network([4, 8], conv(name="c"), "batch_norm", conv(share="c")),
        network({"shape": [2, 8], "mean": 101325, "std": 10}, conv()),
        network({"shape": [2, 8], "mean": 0, "std": [1, 1e7]}, conv()),
    ],
)
def test_scalings_that_are_not_folded_forward(net):
    assert declines(fold_forward, net)


def test_a_pad_between_a_norm_and_a_convolution_keeps_the_norm():
    net = network([4, 8], "batch_norm", {"pad": 1}, conv())
    assert ops_of(rewritten(run_passes, net)) == {"BatchNorm": 1, "Conv": 1}


def test_no_kernel_is_read_until_it_is_wanted():
    class Watched(dict):
        def __getitem__(self, name):
            read.append(name)
            return super().__getitem__(name)

    net, read = network([4, 8], "batch_norm", conv(name="c"), "batch_norm"), []
    graph, weights = run_passes(net.graph, Watched(random_weights(net.graph)))
    assert "c.weight" not in read
    assert weights[graph.nodes[-1].weight.name].shape == (4, 4, 3)
    assert read.count("c.weight") == 1


def test_a_model_that_does_nothing_still_has_its_output(tmp_path):
    network([2], "dropout").compile(tmp_path / "m.onnx")
    assert convspec.open_model(tmp_path / "m.onnx")(np.array([1.0, 2.0])).tolist() == [1, 2]
