"""The search for a plan, on layers whose harm and distance are made up."""

import pytest

from convspec.compiler.quantise.choice import Chooser
from convspec.compiler.quantise.costs import Costs
from convspec.compiler.quantise.harm import Harm
from convspec.compiler.quantise.layers import layers_of
from convspec.compiler.quantise.search import Search, Verdict
from tests.compiler.quantise.support import conv
from tests.support import network

GRAPH = network([4, 4], *[conv()] * 8).graph
LAYERS = layers_of(GRAPH)
#: The layers do equal harm and each saves less than the one before, so the last go first.
COSTS = Costs({layer: 0.5**number for number, layer in enumerate(LAYERS)}, conversion=0)


class MadeUp(Search):
    harm = Harm({}, dict.fromkeys(LAYERS, 1.0))

    def __init__(self, most_within):
        self.chooser, self.most_within = Chooser(GRAPH, LAYERS), most_within

    def verdict(self, plan):
        return Verdict(0.01 if len(plan) <= self.most_within else 0.04, 1)


@pytest.mark.parametrize(("most_within", "found"), [(8, 8), (6, 5), (3, 3), (2, 2), (1, 1)])
def test_a_plan_that_overshoots_gets_layers_back_while_it_stays_within(most_within, found):
    # From all eight, the first attempt aims at a fifth of the harm, which is one layer.
    plan = MadeUp(most_within).within_tolerance(frozenset(LAYERS), COSTS, 0.02)
    assert plan == set(LAYERS[:found])


def test_there_is_no_plan_if_even_one_layer_misses():
    assert MadeUp(0).within_tolerance(frozenset(LAYERS), COSTS, 0.02) is None
