"""Holding a pass to the reference, and drawing the layers that passes act on."""

from collections import Counter

import numpy as np
from hypothesis import strategies as st

from convspec.backends.numpy import Interpreter
from convspec.weights.initialise import random_inputs, random_weights
from tests.support import relative_error


def rewritten(rewrite, net, weights=None):
    """The graph after a pass, once its outputs and every tensor that keeps a layer's name have the
    values that they had, at the declared size and at another."""
    graph, weights = net.graph, weights or random_weights(net.graph)
    new_graph, new_weights = rewrite(graph, weights)
    assert new_graph.nodes == new_graph.live
    for parameter in new_graph.owners:
        array = new_weights[parameter.name]
        assert (array.shape, array.dtype) == (parameter.shape, np.float32)
    dynamic = {axis.name: axis.size for axis in graph.axes if axis.dynamic}
    larger = {
        axis.name: next((n for n in range(size + 1, size + 9) if n in axis), size)
        for axis in (net.sizes().axes if dynamic else ())
        if (size := dynamic.get(axis.name))
    }
    for sizes in [{}, larger] if dynamic else [{}]:
        inputs = random_inputs(graph, 2, np.random.default_rng(1), sizes)
        before = dict(Interpreter(graph, weights, np.float64).trace(inputs))
        after = dict(Interpreter(new_graph, new_weights, np.float64).trace(inputs))
        pairs = [(node, node.written) for node in after if node.layer_name]
        pairs += [(new_graph.outputs[name], node) for name, node in graph.outputs.items()]
        for new, old in pairs:
            assert relative_error(after[new] + 1, before[old] + 1) < 1e-5
    return new_graph


def ops_of(graph):
    """How many of each op there are, inputs aside."""
    return Counter(type(node.op).__name__ for node in graph.nodes if node.inputs)


def declines(rewrite, net, weights=None):
    return rewritten(rewrite, net, weights).nodes == net.graph.nodes


def conv(channels=4, kernel=3, **options):
    return {"conv": {"channels": channels, "kernel": kernel, **options}}


def per_axis(rank, values):
    return st.lists(values, min_size=rank, max_size=rank)


@st.composite
def shapes(draw, channels=4):
    sizes = draw(st.lists(st.integers(7, 9), min_size=1, max_size=3))
    axes = zip("DHW", sizes, strict=False)
    return [channels, *(f"{name}={size}" if draw(st.booleans()) else size for name, size in axes)]


def scalings(least=0):
    kinds = [
        "batch_norm",
        {"batch_norm": {"affine": False, "eps": 0.1}},
        "scale",
        {"affine": {"scale": -2}},
        {"affine": {"scale": [1, 2, 3, 0.5], "shift": 0.25}},
    ]
    return st.lists(st.sampled_from(kinds), min_size=least, max_size=3)


@st.composite
def conv_options(draw, rank):
    return {
        "kernel": draw(per_axis(rank, st.integers(1, 3))),
        "stride": draw(per_axis(rank, st.integers(1, 2))),
        "dilation": draw(per_axis(rank, st.integers(1, 2))),
        "groups": draw(st.sampled_from([1, 2, 4])),
        "bias": draw(st.booleans()),
    }
