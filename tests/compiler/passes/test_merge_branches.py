"""Parallel linear branches as one convolution."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import convspec
from convspec.compiler.passes import merge_branches, run_passes
from tests.compiler.passes.support import (
    conv,
    declines,
    ops_of,
    per_axis,
    rewritten,
    scalings,
    shapes,
)
from tests.support import network


def branch(name, *layers):
    return {"sequence": {"name": name, "from": "input", "layers": list(layers)}}


def summed(*branches):
    """Each branch is a list of layers, and an empty one is the identity."""
    names = [f"b{index}" if each else "input" for index, each in enumerate(branches)]
    named = [branch(name, *each) for name, each in zip(names, branches, strict=True) if each]
    return [*named, {"add": names}]


@given(st.data(), shapes(), st.integers(1, 2), st.sampled_from(["zeros", "reflect", "circular"]))
def test_branches_inside_the_largest_become_one_convolution(data, shape, stride, mode):
    rank, groups = len(shape) - 1, data.draw(st.sampled_from([1, 2, 4]))
    common = {"stride": stride, "padding": "half", "padding_mode": mode}
    branches = [[conv(kernel=5, groups=groups, **common), *data.draw(scalings())]]
    for _ in range(data.draw(st.integers(1, 3))):
        if stride == 1 and data.draw(st.booleans()):
            branches.append(data.draw(scalings(int([] in branches))))
            continue
        inner = conv(
            kernel=data.draw(per_axis(rank, st.sampled_from([1, 3]))),
            dilation=data.draw(per_axis(rank, st.integers(1, 2))),
            groups=data.draw(st.sampled_from([groups, 4])),
            bias=data.draw(st.booleans()),
            **common,
        )
        branches.append([inner, *data.draw(scalings())])
    net = network(shape, *summed(*data.draw(st.permutations(branches))))
    assert ops_of(rewritten(merge_branches, net)) == {"Conv": 1}


@given(st.data(), shapes(6))
def test_any_sum_keeps_its_values_and_gains_no_work(data, shape):
    """The taps may be off centre, the groups may not nest, and a term may be read twice."""
    layers, names = [], ["input"]
    for index in range(data.draw(st.integers(1, 4))):
        kernel, dilation = data.draw(st.integers(1, 4)), data.draw(st.integers(1, 2))
        before = data.draw(st.integers(0, reach := dilation * (kernel - 1)))
        layer = conv(
            6,
            kernel,
            dilation=dilation,
            padding=[[before, reach - before]] * (len(shape) - 1),
            groups=data.draw(st.sampled_from([1, 2, 3, 6])),
            padding_mode=data.draw(st.sampled_from(["zeros", "zeros", "replicate"])),
        )
        after = data.draw(st.sampled_from([[], [], ["batch_norm"], ["scale"], ["tanh"]]))
        layers.append(branch(f"b{index}", layer, *after))
        terms = data.draw(st.permutations([f"b{index}", names[-1]]))
        terms += data.draw(st.lists(st.sampled_from([*names, f"b{index}"]), max_size=1))
        names.append(f"sum{index}")
        layers.append(
            {data.draw(st.sampled_from(["add", "sub"])): {"name": names[-1], "of": terms}}
        )
    net = convspec.load({"input": shape, "layers": layers}, check=False)
    assume(net.ok)
    identities = 4 * net.graph.nodes[0].size
    assert rewritten(run_passes, net).macs <= net.graph.macs + identities


@pytest.mark.parametrize(
    ("shape", "branches"),
    [
        ([4], [[{"linear": 4}], [{"linear": 4}, "batch_norm"], []]),
        ([4, 8], [[conv(stride=2, padding="same_upper")], [conv(kernel=1, stride=2)]]),
        ([4, "L=8"], [[conv(stride=2, padding="same_upper")]] * 2),
        ([4, 9], [[conv(padding="causal", dilation=4)], []]),
        ([4, 9], [[{"conv": {"weight": [1, 0, -1], "padding": 1}}], ["batch_norm"]]),
        ([4, 6, 6], [[conv(kernel=k, padding="half")] for k in ([1, 3], [3, 1], 3)]),
    ],
)
def test_other_branches_that_merge(shape, branches):
    assert ops_of(rewritten(run_passes, network(shape, *summed(*branches), "scale"))).total() == 1


def test_the_other_terms_are_left():
    layers = summed([conv(padding=1)], [conv(kernel=1), "relu"], [conv(kernel=1)])
    assert ops_of(rewritten(merge_branches, network([4, 8], *layers))) == {
        "Conv": 2,
        "Activation": 1,
        "Elementwise": 1,
    }


@pytest.mark.parametrize(
    "branches",
    [
        [[conv(padding=1), "relu"], []],
        [[conv(padding=1), "instance_norm"], []],
        [["relu", conv(padding=1)], [conv(kernel=1)]],
        [[conv(padding=1)], [conv(padding=1, padding_mode="reflect")]],
        [[conv(kernel=[1, 7], padding="half")], [conv(kernel=[7, 1], padding="half")]],
        [[conv(padding=1)], [conv(dilation=3, padding=3)]],
        [[conv(padding=1, groups=4)], [conv(kernel=1)]],
        [[conv(kernel=5)], [conv(kernel=1, stride=2)]],
        [["batch_norm"], []],
    ],
)
def test_branches_that_stay_apart(branches):
    assert declines(merge_branches, network([4, 8, 8], *summed(*branches)))


def test_padding_that_follows_a_dynamic_size_stays_apart():
    layers = summed([conv(stride=2, padding="same_upper")], [conv(kernel=1, stride=2)])
    assert declines(merge_branches, network([4, "L=8"], *layers))


@pytest.mark.parametrize(
    ("after", "outputs"),
    [
        ({"mul": {"name": "y", "of": "c"}}, ["y"]),
        ({"relu": {"name": "y"}}, ["y", "c"]),
        (conv(name="y", share="c"), ["y"]),
    ],
)
def test_a_branch_that_is_needed_elsewhere_stays(after, outputs):
    net = network([4, 8], conv(name="c", padding=1), {"add": "input"}, after, outputs=outputs)
    assert declines(merge_branches, net)


def test_a_shared_block_is_merged_and_stays_shared():
    layers = [conv(padding=1), "batch_norm", {"add": "input"}, "tanh"]
    first = {"sequence": {"name": "first", "layers": layers}}
    net = network([4, 8], first, {"sequence": {"share": "first", "layers": layers}})
    graph = rewritten(merge_branches, net)
    assert (ops_of(graph), len(graph.owners)) == ({"Conv": 2, "Activation": 2}, 2)
