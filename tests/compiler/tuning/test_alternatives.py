"""Each alternative is a true rewrite of the graph, and a plan can take it."""

import numpy as np
import pytest

from convspec.backends.numpy import Interpreter
from convspec.compiler.options import Options
from convspec.compiler.tuning.alternatives import find_alternatives
from convspec.compiler.tuning.lowering import build
from convspec.compiler.tuning.report import choices, form_name
from convspec.graph.rebuilding import substitute
from convspec.weights.derived import DerivedWeights
from convspec.weights.initialise import random_inputs, random_weights
from tests.compiler.tuning.support import (
    ENLARGEMENTS,
    JOINS,
    UP,
    cheapest,
    conv,
    decoder,
    lowered,
    patches,
    planner_for,
)
from tests.support import network, relative_error

MERGED = ", merged with the upsampling before it"


def preferring(net, remark, *names):
    """Prices that lead to the alternative with this remark, in these forms."""
    wanted = {slot.workload for slot in planner_for(net).slots if slot.remark == remark}
    return lambda workload, form: -(workload in wanted) - (form_name(form) in names)


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        (
            [8, 5, 6],
            decoder([patches([2, 3])], [2, 3], JOINS[2], conv(kernel=[3, 2], padding=[0, 1])),
        ),
        ([8, 3, 4, 2], decoder([{"upsample": 2}], 2, JOINS[1], conv(5))),
        ([8, 7], [patches(4), conv(kernel=5, padding="causal")]),
        ([16, 5, 6], [conv(8, groups=4)]),
    ],
)
def test_an_alternative_is_an_ordinary_rewrite(shape, layers):
    graph = network(shape, *layers).graph
    weights = DerivedWeights(random_weights(graph))
    feeds = random_inputs(graph, 2, np.random.default_rng(0))
    expected = Interpreter(graph, weights, np.float64)(feeds)["output"]
    (alternatives,) = find_alternatives(graph, weights).values()
    for each in alternatives:
        rewritten = substitute(graph, {each.replaced[-1]: each.nodes[-1]})
        assert not {*each.replaced} & {*rewritten.live}
        actual = Interpreter(rewritten, weights, np.float64)(feeds)["output"]
        assert relative_error(actual, expected) < 1e-6


@pytest.mark.parametrize("shape", [[32, 7], [32, 5, 6], [32, 3, 5, 4]])
@pytest.mark.parametrize("enlargement", ENLARGEMENTS)
@pytest.mark.parametrize("join", JOINS[:3])
def test_an_upsampling_is_merged_with_the_next_convolution(shape, enlargement, join):
    net = network(shape, *decoder(enlargement(2), 2, join, conv()), "batch_norm")
    plan = lowered(net, preferring(net, MERGED, "polyphase", "pointwise"))
    assert plan[-2:] == [f"polyphase{MERGED}", f"pointwise{MERGED}"]


def test_the_merged_convolutions_accumulate_with_no_pass_of_their_own():
    """onnxruntime can merge an Add only into a Conv that nothing else reads."""
    net = network([32, 5, 6], *decoder([patches(2)], 2, JOINS[0], conv()))
    planner = planner_for(net)
    plan = cheapest(planner, preferring(net, MERGED, "polyphase", "pointwise", "Winograd 2×2"))
    built = build(planner, plan, Options())
    last = max(i for i, each in enumerate(built.activities) if hasattr(each, "method"))
    nodes = built.model.proto.graph.node
    adds = [node for node, cause in zip(nodes, built.causes, strict=True) if cause == last]
    makers = {node.output[0]: node.op_type for node in nodes}
    assert {(node.op_type, makers[node.input[0]]) for node in adds} == {("Add", "Conv")}


@pytest.mark.parametrize(
    "layers",
    [
        [patches(2, activation="relu"), conv()],
        [patches(2, output_padding=1), conv()],
        [patches(2, name="up"), conv(16), {"mul": "up"}],
        [UP, conv()],
        [patches(2), conv(stride=2)],
        [patches(2), conv(padding_mode="reflect")],
    ],
)
def test_merging_declines(layers):
    planner = planner_for(network([32, 5, 6], *layers))
    assert len(planner.slots) == len(planner.direct)


@pytest.mark.parametrize(("channels", "groups", "merged"), [(32, 8, 2), (32, 8, 4), (96, 4, 2)])
def test_narrow_groups_are_merged(channels, groups, merged):
    net = network([channels, 7, 6], conv(channels, groups=groups), "batch_norm")
    remark = f", with groups merged in {merged}s"
    assert lowered(net, preferring(net, remark))[-1].endswith(remark)


def test_merged_layers_are_reported_under_the_convolution():
    net = network([32, 5, 6], *decoder([patches(2)], 2, JOINS[0], conv(name="last")))
    plan = cheapest(planner_for(net), preferring(net, MERGED, "Winograd 2×2"))
    assert choices(plan) == {"skip": "Winograd 2×2", "last": f"Winograd 2×2 and direct{MERGED}"}
