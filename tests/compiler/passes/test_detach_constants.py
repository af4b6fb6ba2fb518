"""A constant does not hold on to the layer that is written before it."""

from convspec.compiler.passes import run_passes
from convspec.compiler.passes.detach_constants import detach_constants
from tests.compiler.passes.support import conv, declines, ops_of, rewritten
from tests.support import network

CONSTANT = {"constant": {"name": "shift", "shape": [4, 1]}}


def test_a_norm_is_folded_past_a_constant():
    norm = {"batch_norm": {"from": "filtered"}}
    add = {"add": {"of": "shift", "broadcast": True}}
    net = network([2, "L=9"], conv(name="filtered"), CONSTANT, norm, add)
    assert ops_of(rewritten(run_passes, net)) == {"Conv": 1, "Constant": 1, "Elementwise": 1}


def test_a_layer_that_only_comes_before_a_constant_is_unused():
    net = network([4, 9], conv(), CONSTANT, {"mul": "input"})
    assert [each.code for each in net.diagnostics] == ["unused-layer"]
    assert "Conv" not in ops_of(rewritten(detach_constants, net))


def test_coordinates_keep_the_layer_whose_size_they_take():
    assert declines(detach_constants, network([2, "L=9"], conv(), "coordinates"))
